#include "server/proxy/rate_limiter.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/net/address.h"

namespace inspan::proxy {

std::optional<Duration> RateLimiter::charge(const std::vector<RateLimit>& limits, const net::Head& head,
                                            std::string_view target, std::string_view address,
                                            os::Steady::time_point now) {
  constexpr std::size_t kMaxCallers = 100'000;
  if (limits.empty()) return std::nullopt;
  const std::string path = net::normalized_path(target);
  const RateLimit* limit = nullptr;
  for (const RateLimit& each : limits) {
    if (path.starts_with(each.prefix) && (limit == nullptr || each.prefix.size() > limit->prefix.size())) limit = &each;
  }
  if (limit == nullptr) return std::nullopt;

  const std::hash<std::string> hash;
  std::size_t key =
      hash(limit->prefix + " " + std::string(limit->header ? head[boost::to_lower_copy(*limit->header)] : address));
  // Once the table is full, all new callers share one bucket.
  if (theoretical_arrivals_.size() >= kMaxCallers && !theoretical_arrivals_.contains(key)) key = hash(limit->prefix);
  const auto emission_interval =
      std::chrono::duration_cast<os::Steady::duration>(std::chrono::duration<double>(1 / limit->per_second));
  auto& theoretical_arrival = theoretical_arrivals_[key];
  theoretical_arrival = std::max(theoretical_arrival, now);
  if (const auto early = theoretical_arrival - now - emission_interval * limit->burst; early.count() > 0)
    return std::chrono::ceil<Duration>(early);
  theoretical_arrival += emission_interval;
  return std::nullopt;
}

void RateLimiter::forget_idle_callers(os::Steady::time_point now) {
  std::erase_if(theoretical_arrivals_, [&](const auto& caller) { return caller.second <= now; });
}

}  // namespace inspan::proxy
