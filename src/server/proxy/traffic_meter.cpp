#include "server/proxy/traffic_meter.h"

#include <algorithm>
#include <cmath>

namespace inspan::proxy {

using Seconds = std::chrono::duration<double>;

void TrafficMeter::integrate() {
  const auto now = os::Steady::now();
  request_time_ += (now - std::exchange(counted_until_, now)) * active_requests_;
}

void TrafficMeter::on_arrival() {
  integrate();
  ++active_requests_;
  ++current_.requests;
}

void TrafficMeter::on_response(os::Steady::duration latency) {
  const double bucket = std::log2(std::max(Seconds(latency).count() * 1e6, 1.0)) * kBucketsPerDoubling;
  ++current_.latencies.at(std::min(static_cast<std::size_t>(bucket), current_.latencies.size() - 1));
}

void TrafficMeter::on_departure(bool failed) {
  integrate();
  --active_requests_;
  current_.failures += failed ? 1 : 0;
}

policy::Traffic TrafficMeter::end_second() {
  constexpr std::size_t kSecondsKept = 60;
  integrate();
  const double length = Seconds(counted_until_ - std::exchange(began_, counted_until_)).count();
  const policy::Traffic traffic{static_cast<double>(current_.requests),
                                Seconds(std::exchange(request_time_, {})).count() / std::max(length, 1.0)};
  past_.push_back(std::exchange(current_, {}));
  if (past_.size() > kSecondsKept) past_.pop_front();
  return traffic;
}

api::TrafficView TrafficMeter::last_minute() const {
  Second sum;
  int answers = 0;
  for (const Second& second : past_) {
    sum.requests += second.requests;
    sum.failures += second.failures;
    std::ranges::transform(sum.latencies, second.latencies, sum.latencies.begin(), std::plus());
  }
  for (const int count : sum.latencies) answers += count;
  const auto quantile = [&](double part) -> std::optional<double> {
    int below = 0;
    for (std::size_t bucket = 0; answers > 0; ++bucket) {
      below += sum.latencies.at(bucket);
      if (below >= part * answers)
        return std::round(std::exp2((static_cast<double>(bucket) + 0.5) / kBucketsPerDoubling)) / 1000;
    }
    return std::nullopt;
  };
  return {.span_ms = std::chrono::seconds(past_.size()),
          .requests = sum.requests,
          .failures = sum.failures,
          .requests_per_second = past_.empty() ? 0 : sum.requests / static_cast<double>(past_.size()),
          .median_latency_ms = quantile(0.5),
          .p99_latency_ms = quantile(0.99)};
}

}  // namespace inspan::proxy
