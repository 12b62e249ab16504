#include "core/model/sample.h"

#include <algorithm>

namespace inspan {
namespace {

void absorb(std::optional<Level>& earlier, const std::optional<Level>& later) {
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

Level steady(std::int64_t value, Duration span) {
  return {.mean = static_cast<double>(value), .peak = value, .covers = span};
}

void absorb(Sample& earlier, const Sample& later) {
  earlier.time = std::max(earlier.time, later.time);
  earlier.span += later.span;
  absorb(earlier.cpu, later.cpu);
  absorb(earlier.memory, later.memory);
  for (const GpuSample& gpu : later.gpus) {
    const auto same = std::ranges::find(earlier.gpus, gpu.index, &GpuSample::index);
    if (same == earlier.gpus.end()) {
      earlier.gpus.push_back(gpu);
    } else {
      for (const auto level : kGpuLevels) absorb((*same).*level, gpu.*level);
    }
  }
}

std::vector<Sample> thinned(const std::vector<Sample>& samples, Duration step) {
  std::vector<Sample> fewer;
  for (const Sample& sample : samples) {
    if (!fewer.empty() && fewer.back().time.time_since_epoch() / step == sample.time.time_since_epoch() / step) {
      absorb(fewer.back(), sample);
    } else {
      fewer.push_back(sample);
    }
  }
  return fewer;
}

}  // namespace inspan
