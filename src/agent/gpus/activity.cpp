#include "agent/gpus/activity.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace inspan::gpus {
namespace {

// The driver refreshes its counters every 100 ms, and requires more than that between two samples.
constexpr Duration kMinInterval{250};

std::optional<int> percent_of(const nvml::GpmMetric& metric) {
  // The counters are not read at the same instant, so a fully busy GPU can read a little over 100. A NaN fails these
  // comparisons.
  const bool is_valid = ok(metric.status) && metric.value >= 0 && metric.value < 110;
  return is_valid ? std::optional(std::min(static_cast<int>(std::lround(metric.value)), 100)) : std::nullopt;
}

}  // namespace

ActivityMeter::ActivityMeter(const Nvml& driver, nvml::Device card, std::optional<int> gpu_instance)
    : driver_(driver), card_(card), gpu_instance_(gpu_instance) {
  for (nvml::GpmSample* sample : {&earlier_, &later_}) {
    if (!ok(driver_.nvmlGpmSampleAlloc(sample))) *sample = nullptr;
  }
}

ActivityMeter::~ActivityMeter() {
  for (const nvml::GpmSample sample : {earlier_, later_}) {
    if (sample != nullptr) driver_.nvmlGpmSampleFree(sample);
  }
}

GpuActivity ActivityMeter::measure() {
  const auto now = os::Steady::now();
  if (earlier_ == nullptr || later_ == nullptr || (sampled_at_ && now - *sampled_at_ < kMinInterval)) return latest_;
  std::swap(earlier_, later_);
  const bool sampled = ok(gpu_instance_ ? driver_.nvmlGpmMigSampleGet(card_, *gpu_instance_, later_)
                                        : driver_.nvmlGpmSampleGet(card_, later_));
  const bool has_earlier = std::exchange(sampled_at_, sampled ? std::optional(now) : std::nullopt).has_value();
  latest_ = {};
  if (!sampled || !has_earlier) return latest_;
  using enum nvml::GpmMetricId;
  nvml::GpmQuery query{nvml::kGpmVersion, 3, earlier_, later_, {{{sm}, {tensor}, {memory_bandwidth}}}};
  if (ok(driver_.nvmlGpmMetricsGet(&query)))
    latest_ = {percent_of(query.metrics[0]), percent_of(query.metrics[1]), percent_of(query.metrics[2])};
  return latest_;
}

}  // namespace inspan::gpus
