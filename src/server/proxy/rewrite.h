// Rewrites HTTP messages on their way through the proxy, and builds the proxy's own responses.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/net/http.h"
#include "base/net/messages.h"
#include "server/proxy/proxy.h"

namespace inspan::proxy {

inline constexpr std::string_view kSessionCookiePrefix = "inspan-pass-";

// How one request arrived, and where it goes.
struct Route {
  std::string target;             // The request's target on the replica.
  std::string prefix;             // The prefix that was stripped from the target.
  bool on_server_origin = false;  // The request came to the web page's origin, and not to the service's own.
  bool used_header = false;       // The Authorization header was for inspan, and is not forwarded.
  std::string host;               // The request's Host header.
  std::string scope;              // The response's redirects and cookies are kept under this path.
  std::string cookie_tag;         // The service's cookie tag; see scope.h.
  bool on_own_port = false;       // The request came to the service's own port, on a host that other services share.
  std::optional<Credential> credential;  // The credential that authorized the request, if the service needs one.
};

// The client of one connection.
struct Caller {
  std::string address;
  bool is_secure = false;
  std::map<Credential, Result<>> checked;  // The store's results for the credentials of the current request.
};

// Returns whether the text contains one of inspan's tokens.
bool has_token(std::string_view text);
bool asks_for_websocket(const net::Head& request);

// Returns the request's head for the replica, without any header or cookie that holds one of inspan's credentials.
// `length` is the size of a body that has been read whole.
std::string head_for_replica(const net::Head& request, const Route& route, const Caller& caller,
                             std::optional<std::size_t> length);

// How a response's body is delimited on its way to the client.
enum class Framing : std::uint8_t { unchanged, chunked, websocket };
void append_head_for_caller(std::string& to, const net::Head& response, const Route& route, Framing framing,
                            bool keep_alive);

// Appends one chunk in chunked transfer encoding. An empty chunk is left out, and `is_last` ends the body.
void append_chunk(std::string& to, std::string_view bytes, bool is_last);

// Returns an error response in the JSON format that OpenAI's clients read.
net::Response error_response(int status, const std::string& message);
net::Response error_response(const Error& error);
net::Response redirect(int status, const std::string& location);
std::string serialize_response(const net::Response& response, bool with_body, bool keep_alive);

}  // namespace inspan::proxy
