// One HTTP request over a Unix socket, for a program that has no event loop.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/net/http.h"

namespace inspan::net {

struct LocalCall {
  std::string socket;
  Request request;
  Duration patience{};            // with a silent server
  std::function<bool()> abandon;  // if set, asked several times a second
  // If set, it gets the body of a 200 as that comes, and the response has none.
  std::function<void(std::string_view)> on_body;
};

// Fails as `unavailable`, or as `forbidden` for a socket that we may not use.
Result<Response> call_local(const LocalCall& call);

}  // namespace inspan::net
