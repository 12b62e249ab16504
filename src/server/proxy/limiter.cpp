#include "server/proxy/limiter.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/net/address.h"

namespace inspan::proxy {

std::optional<Duration> Limiter::charge(const std::vector<RateLimit>& limits, const net::Head& head,
                                        std::string_view target, std::string_view address, os::Steady::time_point now) {
  constexpr std::size_t kMostCallers = 100'000;
  if (limits.empty()) return std::nullopt;
  const std::string path = net::plain_path(target);
  const RateLimit* limit = nullptr;
  for (const RateLimit& each : limits) {
    if (path.starts_with(each.prefix) && (limit == nullptr || each.prefix.size() > limit->prefix.size())) limit = &each;
  }
  if (limit == nullptr) return std::nullopt;

  const std::hash<std::string> hash;
  std::size_t key =
      hash(limit->prefix + " " + std::string(limit->header ? head[boost::to_lower_copy(*limit->header)] : address));
  // Once the table is full, all new callers share one bucket.
  if (paid_at_.size() >= kMostCallers && !paid_at_.contains(key)) key = hash(limit->prefix);
  const auto cost =
      std::chrono::duration_cast<os::Steady::duration>(std::chrono::duration<double>(1 / limit->per_second));
  auto& paid_at = paid_at_[key];
  paid_at = std::max(paid_at, now);
  if (const auto early = paid_at - now - cost * limit->burst; early.count() > 0)
    return std::chrono::ceil<Duration>(early);
  paid_at += cost;
  return std::nullopt;
}

void Limiter::forget_rested(os::Steady::time_point now) {
  std::erase_if(paid_at_, [&](const auto& caller) { return caller.second <= now; });
}

}  // namespace inspan::proxy
