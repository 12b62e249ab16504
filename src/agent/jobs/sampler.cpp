#include "agent/jobs/sampler.h"

#include <algorithm>

#include "agent/attempt/processes.h"
#include "base/json/codec.h"
#include "base/os/system.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstInterval = 100ms;
constexpr Duration kInterval = 1s;
constexpr int kSamplesBetweenSaves = 10;

std::optional<Sample> saved_tally(const attempt::Folder& folder) {
  const auto tally =
      os::read_file(folder.usage()).and_then([](const std::string& text) { return json::decode<Sample>(text); });
  return tally ? std::optional(*tally) : std::nullopt;
}

void add(std::optional<Sample>& tally, const Sample& sample) {
  merge_into(tally ? *tally : tally.emplace(), sample);
}

}  // namespace

struct Sampler::SampledAttempt {
  SampledAttempt(net::Loop& loop, const LocalAttempt& supervised) : attempt(supervised), timer(loop) {}

  const LocalAttempt& attempt;
  net::Timer timer;
  os::Steady::time_point began = os::Steady::now();
  os::Steady::time_point last = began;
  std::optional<std::chrono::microseconds> cpu_time;
  std::optional<Sample> tally;
  int taken = 0;
  std::weak_ptr<std::string> saving;
};

Sampler::Sampler(net::Loop& loop, const GpuUsage& gpus, std::function<void(const AttemptKey&, const Sample&)> on_sample)
    : loop_(loop), gpus_(gpus), on_sample_(std::move(on_sample)), disk_(loop) {}

Sampler::~Sampler() = default;

void Sampler::begin(const LocalAttempt& attempt) {
  if (attempts_.contains(attempt.key)) return;
  SampledAttempt& sampled = *(attempts_[attempt.key] = std::make_unique<SampledAttempt>(loop_, attempt));
  if (const Duration age = os::now() - *attempt.progress.started_at; age >= 0ms && age < kInterval) {
    sampled.last -= age;
    sampled.cpu_time = 0us;
  } else {
    sampled.tally = saved_tally(attempt.folder);
    sampled.cpu_time = attempt::measure_usage(attempt.group, attempt.supervisor, attempt.pod_processes).cpu_time;
  }
  sampled.timer.set(kFirstInterval, [this, &sampled] { take_sample(sampled); });
}

std::vector<GpuSample> Sampler::read_gpus(const LocalAttempt& attempt, Duration span) const {
  std::vector<GpuSample> gpus;
  for (const DeviceGrant& device : attempt.record.devices) {
    const gpus::Reading reading = gpus_.reading_of(attempt.key, device);
    GpuSample& gpu = gpus.emplace_back(GpuSample{.index = device.index});
    if (reading.utilization_percent) gpu.utilization = constant_over(*reading.utilization_percent, span);
    if (reading.memory_used) gpu.memory = constant_over(reading.memory_used->value, span);
    const GpuActivity& activity = reading.activity;
    if (activity.sm_percent) gpu.sm = constant_over(*activity.sm_percent, span);
    if (activity.tensor_percent) gpu.tensor = constant_over(*activity.tensor_percent, span);
    if (activity.memory_bandwidth_percent)
      gpu.memory_bandwidth = constant_over(*activity.memory_bandwidth_percent, span);
    if (activity.power_milliwatts) gpu.power = constant_over(*activity.power_milliwatts, span);
    if (activity.throttle) gpu.throttled = constant_over(activity.throttle == Throttle::none ? 0 : 100, span);
  }
  return gpus;
}

void Sampler::take_sample(SampledAttempt& sampled) {
  const LocalAttempt& attempt = sampled.attempt;
  // The job's processes have ended, and its GPUs may be another job's by now.
  if (attempt.progress.exit) return;
  const auto now = os::Steady::now();
  const Duration span = std::max(1ms, std::chrono::round<Duration>(now - sampled.last));
  const cgroups::Usage usage = attempt::measure_usage(attempt.group, attempt.supervisor, attempt.pod_processes);
  Sample sample{.time = os::now(), .span = span, .gpus = read_gpus(attempt, span)};
  if (usage.cpu_time && sampled.cpu_time && usage.cpu_time >= sampled.cpu_time) {
    sample.cpu = constant_over((*usage.cpu_time - *sampled.cpu_time).count() / span.count(), span);
  }
  if (usage.working_set) sample.memory = constant_over(usage.working_set->value, span);
  sampled.last = now;
  sampled.cpu_time = usage.cpu_time;
  const Duration age = std::chrono::round<Duration>(now - sampled.began);
  sampled.timer.set(std::clamp(age, kFirstInterval, kInterval), [this, &sampled] { take_sample(sampled); });
  // A sample without memory means that the job's processes are gone and its exit status is on its way.
  if (!sample.memory) return;

  add(sampled.tally, sample);
  if (++sampled.taken % kSamplesBetweenSaves == 0) {
    // While the disk hangs, a job has at most one write waiting.
    if (sampled.saving.expired()) {
      const auto text = std::make_shared<std::string>(json::encode(*sampled.tally));
      sampled.saving = text;
      disk_.post([path = attempt.folder.usage(), text] {
        std::ignore = os::replace_file(path, *text, os::Durability::process_crash);
      });
    }
  }
  on_sample_(attempt.key, sample);
}

std::optional<Sample> Sampler::end(const LocalAttempt& attempt) {
  const auto sampled = attempts_.extract(attempt.key);
  std::optional<Sample> tally = sampled ? sampled.mapped()->tally : saved_tally(attempt.folder);
  const std::optional<Sample>& total = attempt.progress.ending->used;
  if (!total) return tally;
  if (!tally) {
    // The job ended before its first sample, so its totals are that sample. Its GPUs are read only if it has just
    // ended.
    tally = total;
    if (os::now() - total->time < kInterval) tally->gpus = read_gpus(attempt, total->span);
    on_sample_(attempt.key, *tally);
  }
  // Other peaks between samples have no known time, but the peak before an OOM kill came at the end.
  if (attempt.progress.ending->kind == ExitKind::out_of_memory && total->memory && total->time > tally->time) {
    const Duration span = std::min(total->time - tally->time, kInterval);
    on_sample_(attempt.key, {.time = total->time, .span = span, .memory = constant_over(total->memory->peak, span)});
  }
  tally->time = total->time;
  tally->span = total->span;
  const std::int64_t peak_cpu = tally->cpu ? tally->cpu->peak : 0;
  tally->cpu = total->cpu;
  if (tally->cpu) tally->cpu->peak = std::max(tally->cpu->peak, peak_cpu);
  if (total->memory && tally->memory) tally->memory->peak = std::max(tally->memory->peak, total->memory->peak);
  return tally;
}

}  // namespace inspan::agent
