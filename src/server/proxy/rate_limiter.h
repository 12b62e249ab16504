// Enforces a service's rate limits with the generic cell rate algorithm (GCRA), a form of leaky bucket.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/net/messages.h"
#include "base/os/system.h"
#include "core/model/service.h"

namespace inspan::proxy {

class RateLimiter {
 public:
  // Counts the request and returns nothing, or else returns how long its caller must wait. Of the limits whose prefix
  // matches, the longest applies.
  std::optional<Duration> charge(const std::vector<RateLimit>& limits, const net::Head& head, std::string_view target,
                                 std::string_view address, os::Steady::time_point now);

  void forget_idle_callers(os::Steady::time_point now);

 private:
  // Each caller's theoretical arrival time, at which its bucket is empty again. The key is a hash of the prefix and the
  // caller.
  std::unordered_map<std::size_t, os::Steady::time_point> theoretical_arrivals_;
};

}  // namespace inspan::proxy
