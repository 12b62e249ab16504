#include "server/proxy/session_cookies.h"

#include <algorithm>
#include <charconv>

#include "base/os/system.h"
#include "base/text/ascii.h"
#include "protocol/session/proof.h"

namespace inspan::proxy {
namespace {

// What a signed value is for. The name is part of the signature, so a login link's value cannot serve as a cookie.
struct Purpose {
  const char* name;
  Duration lifetime;
};

constexpr Purpose kLoginLink{"entrance", std::chrono::minutes(1)};
constexpr Purpose kSessionCookie{"pass", std::chrono::hours(12)};

std::string signed_value(const Hooks& hooks, const Purpose& purpose, RunId service, TokenId token,
                         std::int64_t expires_at) {
  return fmt::format("{}.{}.{}", token, expires_at,
                     hooks.sign(fmt::format("{} {} {} {}", purpose.name, service, token, expires_at)));
}

std::string issue(const Hooks& hooks, const Purpose& purpose, RunId service, TokenId token) {
  return signed_value(hooks, purpose, service, token, (os::now() + purpose.lifetime).time_since_epoch().count());
}

std::optional<TokenId> verified_token(const Hooks& hooks, const Purpose& purpose, RunId service,
                                      std::string_view text) {
  std::int64_t number = 0;
  std::int64_t expires_at = 0;
  const char* dot = std::from_chars(text.begin(), text.end(), number).ptr;
  const TokenId token(number);
  if (dot != text.end()) std::from_chars(dot + 1, text.end(), expires_at);
  const bool is_valid = Time(Duration(expires_at)) > os::now() &&
                        session::constant_time_equals(text, signed_value(hooks, purpose, service, token, expires_at));
  return is_valid ? std::optional(token) : std::nullopt;
}

}  // namespace

bool is_navigation(const net::Head& request) {
  return request.method == "GET" && request["sec-fetch-dest"] == "document";
}

std::string login_link_target(const Hooks& hooks, RunId service, TokenId token, const std::string& path) {
  return std::string(kLoginPath) +
         net::to_text(net::Target{.query = {{"pass", issue(hooks, kLoginLink, service, token)}, {"to", path}}});
}

net::Response redeem_login_link(const Hooks& hooks, RunId service, const net::Head& request, const Caller& caller) {
  net::Target target = net::parse_target(request.target).value_or(net::Target());
  const auto token = verified_token(hooks, kLoginLink, service, target.query["pass"]);
  if (!token) return error_response(403, "this link has expired; open the service's address again");
  const std::string& to = target.query["to"];
  // Only a path of this origin is accepted, to prevent an open redirect.
  const bool is_local_path = to.starts_with('/') && !to.starts_with("//") &&
                             std::ranges::all_of(to, [](char letter) { return letter > ' ' && letter != '\\'; });
  net::Response response = redirect(303, is_local_path ? to : "/");
  response.headers["referrer-policy"] = "no-referrer";
  response.headers["set-cookie"] =
      fmt::format("{}{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{}", kSessionCookiePrefix, service,
                  issue(hooks, kSessionCookie, service, *token), kSessionCookie.lifetime / std::chrono::seconds(1),
                  caller.is_secure ? "; Secure" : "");
  return response;
}

std::optional<TokenId> token_in_session_cookie(const Hooks& hooks, RunId service, const net::Head& request) {
  // SameSite does not stop CSRF here, because browsers send a host's cookies to all its ports, and count its services
  // as one site.
  const std::string_view origin = request["origin"];
  const std::string_view site = request["sec-fetch-site"];
  if (!origin.empty() && !origin.ends_with(fmt::format("://{}", request["host"]))) return std::nullopt;
  if (!site.empty() && site != "same-origin" && site != "none" && !is_navigation(request)) return std::nullopt;

  const std::string name = fmt::format("{}{}=", kSessionCookiePrefix, service);
  // Another service of the same host can set cookies too, so every cookie of exactly this name is tried.
  for (const std::string_view cookie : split(request["cookie"], ";")) {
    if (!cookie.starts_with(name)) continue;
    if (const auto token = verified_token(hooks, kSessionCookie, service, cookie.substr(name.size()))) return token;
  }
  return std::nullopt;
}

}  // namespace inspan::proxy
