// A job's measured resource usage over a span of time, which can be one second or the job's whole life.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// The mean and the peak of one quantity over a span of time.
struct Measurement {
  double mean = 0;
  std::int64_t peak = 0;
  Duration covers{};  // How much of the span was measured, which is the weight of the mean.

  friend bool operator==(const Measurement&, const Measurement&) = default;
};
INSPAN_FIELDS(Measurement, mean, peak, covers)

// One GPU's part of a sample. A quantity that could not be measured is absent, never zero.
struct GpuSample {
  int index = 0;
  std::optional<Measurement> utilization;  // In percent.
  std::optional<Measurement> memory;       // In bytes.

  // Utilisation is the time in which any kernel ran. The next fields say how much of the GPU the kernels put to work.
  std::optional<Measurement> sm;                // In percent of the streaming multiprocessors' cycles.
  std::optional<Measurement> tensor;            // In percent of the tensor cores' cycles.
  std::optional<Measurement> memory_bandwidth;  // In percent.
  std::optional<Measurement> power;             // In milliwatts.
  std::optional<Measurement> throttled;  // In percent of the time. Power or heat held the clocks down for so long.

  friend bool operator==(const GpuSample&, const GpuSample&) = default;
};
INSPAN_FIELDS(GpuSample, index, utilization, memory, sm, tensor, memory_bandwidth, power, throttled)

// Every measurement of a GPU's sample. Stored samples have them in this order, so a new one goes last.
inline constexpr std::array kGpuMeasurements{&GpuSample::utilization, &GpuSample::memory,           &GpuSample::sm,
                                             &GpuSample::tensor,      &GpuSample::memory_bandwidth, &GpuSample::power,
                                             &GpuSample::throttled};

struct Sample {
  Time time;  // The end of the span.
  Duration span{};
  std::optional<Measurement> cpu;     // In millicores.
  std::optional<Measurement> memory;  // The working set, in bytes.
  std::vector<GpuSample> gpus;

  friend bool operator==(const Sample&, const Sample&) = default;
};
INSPAN_FIELDS(Sample, time, span, cpu, memory, gpus)

// Returns the measurement of a quantity that had `value` throughout `span`.
Measurement constant_over(std::int64_t value, Duration span);

// Extends `earlier` over `later`, keeping means and peaks.
void merge_into(Sample& earlier, const Sample& later);

// Returns one merged sample for each `step` of time that has any samples. The input is oldest first.
std::vector<Sample> resample(const std::vector<Sample>& samples, Duration step);

}  // namespace inspan
