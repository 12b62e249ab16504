// How a browser, which sends no token, shows that its user may call a service. The web page gets it an address that is
// good for a minute, and that address sets a cookie. Both name a token by its id, and are good only while it is.
#pragma once

#include <optional>
#include <string>

#include "server/proxy/proxy.h"
#include "server/proxy/rewrite.h"

namespace inspan::proxy {

inline constexpr std::string_view kEntrance = "/.inspan/enter";

std::string entrance_target(const Hooks& hooks, RunId service, std::int64_t token, const std::string& path);
net::Response enter(const Hooks& hooks, RunId service, const net::Head& request, const Caller& caller);

// The token behind the request's cookie. There is none for a request that another origin's page made.
std::optional<std::int64_t> pass_in(const Hooks& hooks, RunId service, const net::Head& request);

bool is_navigation(const net::Head& request);

}  // namespace inspan::proxy
