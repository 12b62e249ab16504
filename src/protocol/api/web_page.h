// The routes that serve the web page's files, and that log a browser in with a one-time ticket.
#pragma once

#include "protocol/api/accounts.h"

namespace inspan::api {

inline constexpr Route<None, None, Raw> kWebPage{{"GET", "/", "getPage", Access::anyone, "The web page"}};

inline constexpr Route<Named, None, Raw> kWebPageFile{
    {"GET", "/assets/{name}", "getPageFile", Access::anyone, "Its script, its styles or its icon"}};

inline constexpr Route<None, None, NewToken> kCreateTicket{
    {"POST", "/api/v1/tickets", "createTicket", Access::user, "Makes a ticket that logs a browser in, once and soon"}};

inline constexpr Route<None, None, NewToken> kRedeemTicket{{"POST", "/api/v1/tickets/redeem", "redeemTicket",
                                                            Access::ticket,
                                                            "Trades it for a token that lasts up to a week"}};

}  // namespace inspan::api
