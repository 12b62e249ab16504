// Authenticates browsers, which send no token, to a service. The web page gets a login link that is valid for a minute,
// and that link sets a session cookie. Both are signed, name a token by its id, and are valid only while that token is.
#pragma once

#include <optional>
#include <string>

#include "server/proxy/proxy.h"
#include "server/proxy/rewrite.h"

namespace inspan::proxy {

inline constexpr std::string_view kLoginPath = "/.inspan/enter";

std::string login_link_target(const Hooks& hooks, RunId service, TokenId token, const std::string& path);
// Answers a request for a login link: sets the session cookie, and redirects to the page that the link names.
net::Response redeem_login_link(const Hooks& hooks, RunId service, const net::Head& request, const Caller& caller);

// Returns the id of the token behind the request's session cookie. As a defence against CSRF, it returns nothing for a
// request that a page of another origin made, unless that is a plain navigation.
std::optional<TokenId> token_in_session_cookie(const Hooks& hooks, RunId service, const net::Head& request);

// Returns whether the request is a browser's top-level navigation with GET.
bool is_navigation(const net::Head& request);

}  // namespace inspan::proxy
