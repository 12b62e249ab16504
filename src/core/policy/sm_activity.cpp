#include "core/policy/sm_activity.h"

#include <algorithm>

#include "core/model/usage.h"

namespace inspan {
namespace {

// SM activity comes in whole percents, which are too coarse to judge a GPU that is less busy than this.
constexpr double kMinBusy = 0.2;

// Both limits are fractions of the busy time. A warp that waits for memory keeps its SM active, so memory-bound kernels
// are far above the first limit, and so is NCCL with the 16 SMs that it takes on a DGX.
constexpr double kLowSmActivity = 0.05;
constexpr double kLowBandwidth = 0.2;

}  // namespace

SmHours sm_hours_of(const GpuSample& gpu) {
  if (!gpu.utilization || !gpu.sm || !gpu.memory_bandwidth) return {};
  const auto weighted = [](const Measurement& level) { return level.mean / 100 * in_hours(level.covers); };
  // A share has no SM figure while a neighbour is busy. A merged sample does not say when its job was busy, so as much
  // of the busy time as possible is put down to those gaps.
  const double gaps = in_hours(std::max(gpu.utilization->covers - gpu.sm->covers, Duration()));
  return {.measured = in_hours(gpu.sm->covers),
          .busy = std::max(weighted(*gpu.utilization) - gaps, 0.0),
          .active = weighted(*gpu.sm),
          .bandwidth = weighted(*gpu.memory_bandwidth)};
}

bool has_low_sm_activity(const SmHours& hours) {
  return hours.measured > 0 && hours.busy >= hours.measured * kMinBusy && hours.active < hours.busy * kLowSmActivity &&
         hours.bandwidth < hours.busy * kLowBandwidth;
}

}  // namespace inspan
