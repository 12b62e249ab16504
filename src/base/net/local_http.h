// Makes one blocking HTTP request over a Unix socket, for a program that has no event loop.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/net/http.h"

namespace inspan::net {

struct LocalCall {
  std::string socket;
  Request request;
  Duration timeout{};                   // How long the server may stay silent.
  std::function<bool()> should_cancel;  // If set, this is polled several times a second.
  // If set, this callback gets the body of a 200 response as it arrives, and the returned response has no body.
  std::function<void(std::string_view)> on_body;
};

// Makes the request. Fails as `unavailable`, or as `forbidden` if this process may not use the socket.
Result<Response> call_local(const LocalCall& call);

}  // namespace inspan::net
