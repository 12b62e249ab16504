// HTTP messages, whole and in memory.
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

using Headers = std::map<std::string, std::string>;  // names in lower case

// Empty when the header is absent.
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

// A connection that has left HTTP behind, and what was already read of the new protocol.
struct Upgraded {
  StreamPtr stream;
  std::string early_bytes;
};

// Whether a request is for someone else to read, from its target as it was sent and its Host header.
using Claims = std::function<bool(std::string_view target, std::string_view host)>;

}  // namespace inspan::net
