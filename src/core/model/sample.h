// What a job was measured to use over a span of time: a second, or its whole life.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

struct Level {
  double mean = 0;
  std::int64_t peak = 0;
  Duration covers{};  // how much of the span was measured; the weight of the mean

  friend bool operator==(const Level&, const Level&) = default;
};
INSPAN_FIELDS(Level, mean, peak, covers)

// A level that could not be measured is absent, never zero.
struct GpuSample {
  int index = 0;
  std::optional<Level> utilization;  // percent
  std::optional<Level> memory;       // bytes

  // Utilisation is the time in which any kernel ran. These say how much of the GPU the kernels put to work.
  std::optional<Level> sm;                // percent of the streaming multiprocessors' cycles
  std::optional<Level> tensor;            // percent of the tensor cores' cycles
  std::optional<Level> memory_bandwidth;  // percent
  std::optional<Level> power;             // milliwatts
  std::optional<Level> throttled;         // percent of the time that power or heat held the clocks down

  friend bool operator==(const GpuSample&, const GpuSample&) = default;
};
INSPAN_FIELDS(GpuSample, index, utilization, memory, sm, tensor, memory_bandwidth, power, throttled)

// Every level of a GPU's sample. Stored samples have them in this order, so a new one goes last.
inline constexpr std::array kGpuLevels{&GpuSample::utilization, &GpuSample::memory,           &GpuSample::sm,
                                       &GpuSample::tensor,      &GpuSample::memory_bandwidth, &GpuSample::power,
                                       &GpuSample::throttled};

struct Sample {
  Time time;  // the end of the span
  Duration span{};
  std::optional<Level> cpu;     // millicores
  std::optional<Level> memory;  // bytes of working set
  std::vector<GpuSample> gpus;

  friend bool operator==(const Sample&, const Sample&) = default;
};
INSPAN_FIELDS(Sample, time, span, cpu, memory, gpus)

Level steady(std::int64_t value, Duration span);

// Extends `earlier` over `later`, keeping means and peaks.
void absorb(Sample& earlier, const Sample& later);

// One sample for each `step` of time that has any. The input is oldest first.
std::vector<Sample> thinned(const std::vector<Sample>& samples, Duration step);

}  // namespace inspan
