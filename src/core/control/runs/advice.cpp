#include "core/control/runs/advice.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/model/usage.h"
#include "core/policy/sm_activity.h"

namespace inspan::control {
namespace {

constexpr Duration kMinMeasuredSpan = std::chrono::seconds(10);
constexpr double kMargin = 1.25;

// Returns whether most of the job's life was measured. Advice from a part of it could be wrong for the rest.
bool covers_most(const std::optional<Measurement>& level, const Sample& used) {
  return level && level->covers * 10 >= used.span * 8;
}

// The maxima over a run's jobs. A figure that is missing for any job is absent.
struct Peaks {
  std::optional<Millicores> cpus = Millicores{};
  std::optional<Bytes> memory = Bytes{};
  bool gpus_known = true;
  int gpus_at_work = 0;
  Bytes gpu_memory;
  double busy_percent = 0;

  void take(const Sample& used, const Grant& grant) {
    const auto is_known = [&](const std::optional<Measurement>& level) { return covers_most(level, used); };
    cpus = cpus && is_known(used.cpu) ? std::max(cpus, {{used.cpu->peak}}) : std::nullopt;
    memory = memory && is_known(used.memory) ? std::max(memory, {{used.memory->peak}}) : std::nullopt;
    gpus_known &= used.gpus.size() == grant.devices.size();
    int at_work = 0;
    for (const GpuSample& gpu : used.gpus) {
      gpus_known &= is_known(gpu.utilization) && is_known(gpu.memory);
      if (!gpus_known) return;
      // A GPU that only holds part of a model is at work too. A CUDA context alone takes less memory than this.
      at_work += gpu.utilization->peak >= kIdlePercent || Bytes{gpu.memory->peak} > kGigabyte ? 1 : 0;
      gpu_memory = std::max(gpu_memory, {gpu.memory->peak});
      busy_percent = std::max(busy_percent, gpu.utilization->mean);
    }
    gpus_at_work = std::max(gpus_at_work, at_work);
  }
};

template <class Amount>
Amount enough_for(Amount peak, Amount step) {
  const double steps = std::ceil(static_cast<double>(peak.value) * kMargin / static_cast<double>(step.value));
  return step * std::max<std::int64_t>(std::llround(steps), 1);
}

std::optional<std::string> gpu_advice(const Peaks& peaks, const Grant& grant, int nodes) {
  if (grant.devices.empty() || !peaks.gpus_known) return std::nullopt;
  const DeviceGrant& device = grant.devices.front();
  const int count = static_cast<int>(grant.devices.size());
  if (peaks.gpu_memory.value == 0 && peaks.gpus_at_work == 0)
    return fmt::format("never used its {}; it would do without `gpu`", count == 1 ? "GPU" : counted(count, "GPU"));
  if (const int needed = std::max(peaks.gpus_at_work, 1); needed < count) {
    return fmt::format("used {} of its {} GPUs{}; `gpu: {}:{}` would do", needed, count,
                       nodes > 1 ? " on each node" : "", device.name, needed);
  }
  const GpuModel* model = find_gpu_model(device.name);
  if (count > 1 || nodes > 1 || (model != nullptr && model->vendor != GpuVendor::nvidia)) return std::nullopt;
  const double needed =
      kMargin * std::max(static_cast<double>(peaks.gpu_memory.value) / static_cast<double>(device.memory.value) *
                             in_units(device.part, {}, {})[kGpus],
                         peaks.busy_percent / 100);
  const MilliGpus part{std::max<std::int64_t>(std::llround(std::ceil(needed * 10)), 1) * 100};
  if (part * 2 > device.part) return std::nullopt;
  return fmt::format("peaked at {} of {} and {:.0f}% busy; `gpu: {}:{}` would do", to_text(peaks.gpu_memory),
                     to_text(device.shared ? device.memory : nominal_size(device.memory)), peaks.busy_percent,
                     device.name, to_text(part));
}

}  // namespace

bool had_low_sm_activity(const GpuSample& gpu, const Sample& used) {
  return used.span >= kMinMeasuredSpan && covers_most(gpu.sm, used) && has_low_sm_activity(sm_hours_of(gpu));
}

// The advice does not suggest a share, which divides a GPU's time and so would only slow such a job down.
std::optional<std::string> sm_advice(const Run& run, const std::vector<Sample>& uses) {
  std::size_t gpus = 0;
  for (const Attempt& job : run.jobs) gpus += job.grant.devices.size();
  int low_gpus = 0;
  SmHours low;
  for (const Sample& used : uses) {
    for (const GpuSample& gpu : used.gpus) {
      if (!had_low_sm_activity(gpu, used)) continue;
      ++low_gpus;
      add_to(low, sm_hours_of(gpu));
    }
  }
  if (low_gpus == 0) return std::nullopt;
  const double busy_percent = std::min(100 * low.busy / low.measured, 100.0);
  const double sm_percent = 100 * low.active / low.measured;
  if (gpus == 1) {
    return fmt::format(
        "kept its GPU {:.0f}% busy with only {:.0f}% of the SMs active; larger batches would fill the GPU, or a "
        "smaller GPU would do",
        busy_percent, sm_percent);
  }
  return fmt::format(
      "kept {} of its {} GPUs {:.0f}% busy with only {:.0f}% of the SMs active; its kernels were tiny, or were waiting "
      "for other ranks",
      low_gpus, gpus, busy_percent, sm_percent);
}

std::vector<std::string> advice_for(const Run& run) {
  const bool ran_its_course = run.state.status == Status::done || run.state.status == Status::terminated;
  if (!ran_its_course || run.jobs.empty() || !run.spec().groups.empty()) return {};
  Peaks peaks;
  std::vector<Sample> uses;
  for (const Attempt& job : run.jobs) {
    const std::optional<Sample>& used = job.progress.ending->used;
    if (!used || used->span < kMinMeasuredSpan) return {};
    peaks.take(*used, job.grant);
    uses.push_back(*used);
  }
  const Grant& grant = run.jobs.front().grant;
  const Resources& asked = run.spec().resources;
  std::vector<std::string> advice;
  if (auto gpus = gpu_advice(peaks, grant, run.job_count())) advice.push_back(printable(*gpus));
  if (auto activity = sm_advice(run, uses)) advice.push_back(std::move(*activity));
  const Requested requested = requested_of(asked, grant);
  if (const Bytes enough = enough_for(peaks.memory.value_or(requested.memory), kGigabyte);
      asked.memory && asked.memory->min && enough * 2 <= requested.memory &&
      requested.memory - enough >= kGigabyte * 4) {
    advice.push_back(fmt::format("peaked at {} of {} of memory; `memory: {}..` would do", to_text(*peaks.memory),
                                 to_text(requested.memory), to_text(enough)));
  }
  if (const Millicores enough = enough_for(peaks.cpus.value_or(requested.cpus), kCore);
      asked.cpu && asked.cpu->count.min && enough * 2 <= requested.cpus && requested.cpus - enough >= kCore * 4) {
    advice.push_back(fmt::format("peaked at {:.1f} of {} cores; `cpu: {}..` would do",
                                 in_units({}, *peaks.cpus, {})[kCpus], to_text(requested.cpus), to_text(enough)));
  }
  return advice;
}

}  // namespace inspan::control
