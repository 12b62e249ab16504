// What changes in a message on its way through the proxy, and the proxy's own answers.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/net/http.h"
#include "base/net/messages.h"
#include "server/proxy/proxy.h"

namespace inspan::proxy {

inline constexpr std::string_view kPassCookie = "inspan-pass-";

// How a request came, and where it goes.
struct Passage {
  std::string target;                    // on the replica
  std::string prefix;                    // that was taken off it
  bool on_server = false;                // at the origin of the web page, and not at one of the service's own
  bool used_header = false;              // its Authorization was for us
  std::string host;                      // as the request names it
  std::string scope;                     // The answer's redirects and cookies are kept under this path.
  std::string cookie_tag;                // This is the service's; see scope.h.
  bool on_own_port = false;              // It came to the service's port, on a host that the others share.
  std::optional<Credential> credential;  // This let it in, if the service needs one.
};

struct Caller {
  std::string address;
  bool is_secure = false;
  std::map<Credential, Result<>> checked;  // What the store has answered while the present request waited.
};

bool has_token(std::string_view text);
bool asks_for_websocket(const net::Head& request);

// Without anything that holds a credential of inspan's. `length` is that of a body that has been read whole.
std::string head_for_replica(const net::Head& request, const Passage& passage, const Caller& caller,
                             std::optional<std::size_t> length);

enum class Framing : std::uint8_t { as_it_came, chunked, websocket };
void append_head_for_caller(std::string& to, const net::Head& response, const Passage& passage, Framing framing,
                            bool keep_alive);

// An empty one is left out; `is_last` ends the body.
void append_chunk(std::string& to, std::string_view bytes, bool is_last);

// In the shape that OpenAI's clients read.
net::Response problem(int status, const std::string& message);
net::Response problem(const Error& error);
net::Response redirect(int status, const std::string& location);
std::string bytes_of(const net::Response& response, bool with_body, bool keep_alive);

}  // namespace inspan::proxy
