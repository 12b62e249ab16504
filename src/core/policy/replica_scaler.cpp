#include "core/policy/replica_scaler.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

namespace inspan::policy {

void ReplicaScaler::on_second(const Traffic& traffic) {
  constexpr std::size_t kMaxWindowSeconds = 3600;
  seconds_.push_front(traffic);
  if (seconds_.size() > kMaxWindowSeconds) seconds_.pop_back();
}

std::optional<Resize> ReplicaScaler::resize(const ReplicaGroup& group, int count, ScalingContext context, Time now) {
  if (!group.scaling) return std::nullopt;
  const auto change = [&](int wanted, std::string why) {
    changed_at_[group.name] = now;
    return Resize{wanted, std::move(why)};
  };
  if (count == 0 && context.has_requests && context.is_only_group) return change(1, "a request has come");

  const Scaling& scaling = *group.scaling;
  const auto window = std::chrono::ceil<std::chrono::seconds>(scaling.window).count();
  bool is_window_complete = std::ssize(seconds_) >= window;
  double sum = 0;
  for (const Traffic& second : seconds_ | std::views::take(window)) {
    context.has_requests |= second.requests > 0 || second.in_flight > 0;
    if (scaling.metric == ScalingMetric::rps) sum += second.requests;
    if (scaling.metric == ScalingMetric::in_flight) sum += second.in_flight;
    if (scaling.metric == ScalingMetric::gpu_utilization) {
      sum += second.gpu_percent.value_or(0);
      is_window_complete &= second.gpu_percent.has_value();
    }
  }
  const double mean = sum / static_cast<double>(window);
  // A hundredth beyond the target is noise.
  const double needed = std::ceil(mean / scaling.target - 0.01);
  const double least = std::max(group.replicas.least, context.has_requests && context.is_only_group ? 1 : 0);
  const int wanted = static_cast<int>(std::min<double>(std::max(needed, least), group.replicas.most));

  const auto last = changed_at_.find(group.name);
  const bool has_changed = last != changed_at_.end();
  const Duration since = std::chrono::abs(now - (has_changed ? last->second : began_));  // The clock may go back.
  const bool goes_up = wanted > count && (count == 0 || !has_changed || since >= scaling.up_delay);
  const bool goes_down = wanted < count && is_window_complete && since >= scaling.down_delay;
  if (!goes_up && !goes_down) return std::nullopt;
  return change(wanted, fmt::format("{} was {:.1f} over {}, and the target is {} for each", name_of(scaling.metric),
                                    mean, to_text(scaling.window), scaling.target));
}

}  // namespace inspan::policy
