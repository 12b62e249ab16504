// Authentication and authorization of API requests: who is asking, and whether they may.
#pragma once

#include "protocol/api/route.h"
#include "server/http/call.h"

namespace inspan::server {

// Checks the call's token against the access that its route needs, and fills in the call's token, user, project and
// role.
Result<> authorize(Call& call, store::Database& db, api::Access access, const api::Arguments& arguments);

// Checks that the holder of a token may call a project's services. The token is given by an Authorization header, or by
// its id.
Result<Token> authorize_member(store::Database& db, const std::string& authorization, const std::string& project);
Result<Token> authorize_member(store::Database& db, TokenId token, const std::string& project);

// Checks the name of a user, project, fleet or node. These names end up in paths, account names and commands, so they
// are kept plain.
Result<> check_name(std::string_view what, const std::string& name);

}  // namespace inspan::server
