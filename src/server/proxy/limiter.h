// A service's rate limits.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/net/messages.h"
#include "base/os/system.h"
#include "core/model/service.h"

namespace inspan::proxy {

class Limiter {
 public:
  // Counts the request and gives nothing, or else gives how long its caller must wait.
  std::optional<Duration> charge(const std::vector<RateLimit>& limits, const net::Head& head, std::string_view target,
                                 std::string_view address, os::Steady::time_point now);

  void forget_rested(os::Steady::time_point now);

 private:
  // When each caller's requests so far will have been paid for, by a hash of the prefix and the caller.
  std::unordered_map<std::size_t, os::Steady::time_point> paid_at_;
};

}  // namespace inspan::proxy
