// The API's view of what a run has used. A figure that was not measured is null.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/api/runs.h"

namespace inspan::api {

// One GPU's part of a sample. Each figure is the mean over the sample's span, and a `peak_` figure is the maximum.
struct GpuSampleView {
  int index = 0;
  std::optional<double> utilization_percent;
  std::optional<double> peak_utilization_percent;
  std::optional<Bytes> memory_bytes;
  std::optional<Bytes> peak_memory_bytes;

  // Utilisation is the time in which any kernel ran. The next figures say how much of the GPU the kernels put to work.
  std::optional<double> sm_percent;
  std::optional<double> tensor_percent;
  std::optional<double> memory_bandwidth_percent;
  std::optional<double> power_watts;
  std::optional<double> throttled_percent;  // The part of the time in which the GPU was throttled.
};
INSPAN_FIELDS(GpuSampleView, index, utilization_percent, peak_utilization_percent, memory_bytes, peak_memory_bytes,
              sm_percent, tensor_percent, memory_bandwidth_percent, power_watts, throttled_percent)

struct SampleView {
  Time time;  // The end of the span.
  Duration span_ms{};
  std::optional<double> cpu_percent;  // 100 is one core.
  std::optional<double> peak_cpu_percent;
  std::optional<Bytes> memory_bytes;
  std::optional<Bytes> peak_memory_bytes;
  std::vector<GpuSampleView> gpus;
};
INSPAN_FIELDS(SampleView, time, span_ms, cpu_percent, peak_cpu_percent, memory_bytes, peak_memory_bytes, gpus)

struct JobMetrics {
  int job = 0;
  Status status = Status::pending;
  std::optional<std::string> node;
  int attempt = 0;
  Amounts granted;
  Amounts limit;
  std::vector<DeviceView> devices;
  std::optional<Bytes> peak_memory_bytes;
  std::optional<SampleView> overall;  // The whole attempt as one sample.
  std::vector<SampleView> samples;    // Oldest first.
};
INSPAN_FIELDS(JobMetrics, job, status, node, attempt, granted, limit, devices, peak_memory_bytes, overall, samples)

struct RunMetrics {
  std::string run;
  RunId id;
  Status status = Status::pending;
  std::optional<std::string> reason;
  std::optional<Time> finished_at;
  std::vector<JobMetrics> jobs;
};
INSPAN_FIELDS(RunMetrics, run, id, status, reason, finished_at, jobs)

}  // namespace inspan::api
