// HTTP requests and responses that are held whole in memory.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/net/address.h"
#include "base/net/stream.h"
#include "base/types/quantity.h"

namespace inspan::net {

inline constexpr Bytes kMaxHeaderSize = kKilobyte * 16;
inline constexpr Bytes kMaxRequestBody = kMegabyte * 8;

using Headers = std::map<std::string, std::string>;  // Header names are in lower case.

// Returns a header's value, or an empty string if the header is absent.
inline std::string header(const Headers& headers, const std::string& name) {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

struct Request {
  std::string method;
  Target target;
  Headers headers;
  std::string body;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

// A connection that the HTTP code has handed over, as after a protocol upgrade, with the bytes that were already read
// from it but not consumed.
struct Upgraded {
  StreamPtr stream;
  std::string early_bytes;
};

// Decides, from a request's raw target and its Host header, whether other code takes over the connection and reads the
// request. See Hijacker in base/net/http_server.h.
using HijackPredicate = std::function<bool(std::string_view target, std::string_view host)>;

}  // namespace inspan::net
