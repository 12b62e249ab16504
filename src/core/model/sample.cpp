#include "core/model/sample.h"

#include <algorithm>

namespace inspan {
namespace {

void merge_into(std::optional<Measurement>& earlier, const std::optional<Measurement>& later) {
  if (!earlier || !later) {
    if (later) earlier = later;
    return;
  }
  earlier->covers += later->covers;
  earlier->peak = std::max(earlier->peak, later->peak);
  if (earlier->covers.count() == 0) return;
  const double weight = static_cast<double>(later->covers.count()) / static_cast<double>(earlier->covers.count());
  earlier->mean += (later->mean - earlier->mean) * weight;
}

}  // namespace

Measurement constant_over(std::int64_t value, Duration span) {
  return {.mean = static_cast<double>(value), .peak = value, .covers = span};
}

void merge_into(Sample& earlier, const Sample& later) {
  earlier.time = std::max(earlier.time, later.time);
  earlier.span += later.span;
  merge_into(earlier.cpu, later.cpu);
  merge_into(earlier.memory, later.memory);
  for (const GpuSample& gpu : later.gpus) {
    const auto same = std::ranges::find(earlier.gpus, gpu.index, &GpuSample::index);
    if (same == earlier.gpus.end()) {
      earlier.gpus.push_back(gpu);
    } else {
      for (const auto level : kGpuMeasurements) merge_into((*same).*level, gpu.*level);
    }
  }
}

std::vector<Sample> resample(const std::vector<Sample>& samples, Duration step) {
  std::vector<Sample> fewer;
  for (const Sample& sample : samples) {
    if (!fewer.empty() && fewer.back().time.time_since_epoch() / step == sample.time.time_since_epoch() / step) {
      merge_into(fewer.back(), sample);
    } else {
      fewer.push_back(sample);
    }
  }
  return fewer;
}

}  // namespace inspan
