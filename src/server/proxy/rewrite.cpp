#include "server/proxy/rewrite.h"

#include <algorithm>
#include <array>

#include <boost/algorithm/string/find.hpp>

#include "base/json/text.h"
#include "base/text/masking.h"
#include "base/text/text.h"
#include "protocol/api/problem.h"
#include "server/proxy/scope.h"

namespace inspan::proxy {
namespace {

using namespace std::string_view_literals;

constexpr std::array kHopByHopHeaders = {"connection"sv, "keep-alive"sv,        "proxy-connection"sv,    "te"sv,
                                         "trailer"sv,    "transfer-encoding"sv, "proxy-authorization"sv, "upgrade"sv};

// A client could use these headers to spoof its address, or the proxy has already dealt with them.
constexpr std::array kProxyOwnedHeaders = {"content-length"sv, "expect"sv, "forwarded"sv, "x-real-ip"sv};

// These response headers apply to a whole origin, so they would reach beyond the service's own path to the web page.
constexpr std::array kOriginWideHeaders = {"clear-site-data"sv, "service-worker-allowed"sv,
                                           "strict-transport-security"sv, "alt-svc"sv, "nel"sv};

bool is_among(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void append_field(std::string& to, std::string_view name, std::string_view value) {
  to.append(name).append(": ").append(value).append("\r\n");
}

}  // namespace

bool has_token(std::string_view text) {
  return text.find("inspan_") != std::string_view::npos && without_tokens(text) != text;
}

bool asks_for_websocket(const net::Head& request) {
  return equals_ignore_case(request["upgrade"], "websocket") && request.method == "GET" && !request.chunked &&
         request.length.value_or(0) == 0;
}

std::string head_for_replica(const net::Head& request, const Route& route, const Caller& caller,
                             std::optional<std::size_t> length) {
  std::string head;
  head.reserve(512);
  head.append(request.method).append(" ").append(route.target).append(" HTTP/1.1\r\n");
  for (const auto& [name, value] : request.fields) {
    if (is_among(kHopByHopHeaders, name) || is_among(kProxyOwnedHeaders, name) || name.starts_with("x-forwarded-") ||
        (route.used_header && name == "authorization") || (name != "host" && has_token(value)))
      continue;
    if (name != "cookie") {
      append_field(head, name, value);
    } else if (const std::string kept = cookies_for_replica(value, route.cookie_tag); !kept.empty()) {
      append_field(head, name, kept);
    }
  }
  if (request["host"].empty()) append_field(head, "host", "localhost");
  append_field(head, "x-forwarded-for", caller.address);
  append_field(head, "x-forwarded-proto", caller.is_secure ? "https" : "http");
  if (!route.prefix.empty()) append_field(head, "x-forwarded-prefix", route.prefix);
  if (asks_for_websocket(request)) head += "connection: upgrade\r\nupgrade: websocket\r\n";
  if (length || request.length) {
    append_field(head, "content-length", std::to_string(length ? *length : *request.length));
  } else if (request.chunked) {
    append_field(head, "transfer-encoding", "chunked");
  }
  return head += "\r\n";
}

void append_head_for_caller(std::string& to, const net::Head& response, const Route& route, Framing framing,
                            bool keep_alive) {
  to.append("HTTP/1.1 ").append(std::to_string(response.status)).append(" ").append(response.reason).append("\r\n");
  for (const auto& [name, value] : response.fields) {
    if (is_among(kHopByHopHeaders, name) || (route.on_server_origin && is_among(kOriginWideHeaders, name))) continue;
    if (name == "set-cookie" && value.starts_with(kSessionCookiePrefix)) continue;
    if (name == "location" || name == "content-location") {
      append_field(to, name, scoped_location(value, route.host, route.scope));
    } else if (name == "set-cookie" && route.on_own_port) {
      for (const std::string& cookie : tagged_cookies(value, route.cookie_tag)) append_field(to, name, cookie);
    } else if (name == "set-cookie") {
      append_field(to, name, scoped_cookie(value, route.scope));
    } else {
      append_field(to, name, value);
    }
  }
  // If a browser shows this response instead of being redirected, the CSP sandbox gives the page an opaque origin.
  if (route.on_server_origin) to += "content-security-policy: sandbox\r\nx-content-type-options: nosniff\r\n";
  if (framing == Framing::chunked) to += "transfer-encoding: chunked\r\n";
  if (framing == Framing::websocket) {
    to += "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
  } else {
    to += keep_alive ? "connection: keep-alive\r\n\r\n" : "connection: close\r\n\r\n";
  }
}

void append_chunk(std::string& to, std::string_view bytes, bool is_last) {
  if (!bytes.empty()) to.append(fmt::format("{:x}\r\n", bytes.size())).append(bytes).append("\r\n");
  if (is_last) to += "0\r\n\r\n";
}

net::Response error_response(int status, const std::string& message) {
  boost::json::object body;
  body["error"] = {{"message", printable(message)}, {"type", "inspan_proxy"}, {"code", status}};
  net::Response response{status, {{"content-type", "application/json"}}, json::compact(body) + "\n"};
  if (status == 401) response.headers["www-authenticate"] = "Bearer";
  return response;
}

net::Response error_response(const Error& error) {
  return error_response(api::response_of(error).status, error.message);
}

net::Response redirect(int status, const std::string& location) {
  return {status, {{"location", location}}};
}

std::string serialize_response(const net::Response& response, bool with_body, bool keep_alive) {
  std::string bytes = fmt::format("HTTP/1.1 {} {}\r\n", response.status, net::reason_phrase(response.status));
  for (const auto& [name, value] : response.headers) append_field(bytes, name, value);
  return bytes += fmt::format(
             "cache-control: no-store\r\nx-content-type-options: nosniff\r\ncontent-length: {}\r\nconnection: "
             "{}\r\n\r\n{}",
             response.body.size(), keep_alive ? "keep-alive" : "close", with_body ? response.body : "");
}

}  // namespace inspan::proxy
