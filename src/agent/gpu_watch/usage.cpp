#include "agent/gpu_watch/usage.h"

#include <algorithm>
#include <utility>

#include "agent/shares/folder.h"
#include "share/api/protocol.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOverLimitGrace = 900ms;

// A job may exceed its limit by this much, for the modules and local memory that the driver takes by itself after the
// job has filled its share.
constexpr Bytes kLeeway{share::kLeewayBytes};

// A smaller change in what a foreign process holds is not worth a write to the server's disk.
constexpr Bytes kMinReportedChange = kMegabyte * 64;

// Returns the foreign processes to report, the largest first. Memory of unknown owners counts as foreign only beyond
// the part of the jobs' grants that they have not been seen to hold, since it may be theirs.
std::vector<ForeignProcess> foreign_processes_in(const ProcessAttributor::Attribution& attribution, const Gpu& gpu,
                                                 const std::vector<const LocalAttempt*>& attempts) {
  Bytes rest = attribution.unknown;
  for (const LocalAttempt* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    const auto own = attribution.jobs.find(attempt->key);
    const Bytes seen = own == attribution.jobs.end() ? Bytes{} : own->second.memory.value_or(Bytes{});
    if (grant != nullptr) rest -= std::clamp(grant->memory - seen, Bytes{}, rest);
  }
  std::vector<ForeignProcess> outsiders = attribution.outsiders;
  const auto largest_first = [](const ForeignProcess& each) { return std::pair(-each.memory.value, each.pid); };
  std::ranges::sort(outsiders, {}, largest_first);
  for (; outsiders.size() >= kMaxForeignProcesses; outsiders.pop_back()) rest += outsiders.back().memory;
  if (rest.value > 0) outsiders.push_back({.memory = rest});
  std::ranges::sort(outsiders, {}, largest_first);
  return outsiders;
}

bool are_similar(const ForeignProcess& a, const ForeignProcess& b) {
  return a.pid == b.pid && a.graphics == b.graphics && std::abs((a.memory - b.memory).value) < kMinReportedChange.value;
}

// Returns the used memory that no listed process holds. NVIDIA's open driver leaves the processes of other PID
// namespaces out of its list, but still counts their memory as used.
Bytes unlisted_memory(const gpu_helper::GpuReport& report) {
  Bytes rest = report.reading.memory_used.value_or(Bytes{});
  for (const gpus::Process& process : *report.processes) rest -= process.memory.value_or(rest);
  return rest > kLeeway ? rest : Bytes{};
}

// Returns the part of a GPU's figures that is due to the job with one of its shares.
gpus::Reading reading_of_share(const gpu_helper::GpuReport& report, const ProcessAttributor::JobProcesses& own,
                               const DeviceGrant& grant) {
  const GpuActivity& all = report.reading.activity;
  gpus::Reading reading{.memory_used = own.memory, .activity = {.throttle = all.throttle}};
  if (!report.busy_processes) return reading;
  int own_percent = 0;
  int total_percent = 0;
  for (const auto& [pid, percent] : *report.busy_processes) {
    // This list has the host's ids even where the list of processes has those of the agent's namespace.
    const bool is_listed = std::ranges::count(*report.processes, pid, &gpus::Process::pid) > 0;
    if (!is_listed && percent > 0 && !is_in_host_pid_namespace()) return reading;
    own_percent += std::ranges::count(own.processes, pid) > 0 ? percent : 0;
    total_percent += percent;
  }
  reading.utilization_percent = std::min(own_percent, 100);
  // The card measures its activity only as a whole, so the activity of a job that is busy beside another is unknown.
  for (const auto figure :
       {&GpuActivity::sm_percent, &GpuActivity::tensor_percent, &GpuActivity::memory_bandwidth_percent}) {
    if (all.*figure && own_percent == 0) reading.activity.*figure = 0;
    if (own_percent > 0 && own_percent == total_percent) reading.activity.*figure = all.*figure;
  }
  if (const auto power = all.power_milliwatts) {
    // The power of a GPU that nobody uses is divided among its shares by their sizes.
    reading.activity.power_milliwatts =
        total_percent > 0 ? *power * own_percent / total_percent : *power * grant.part.value / kWholeGpu.value;
  }
  return reading;
}

}  // namespace

void GpuUsage::on_report(const Gpu& gpu, const gpu_helper::GpuReport& report, const std::vector<int>& own_pids) {
  const std::vector<const LocalAttempt*> attempts = jobs_.live();
  GpuState& state = states_[gpu.uuid];
  state.card = gpus::card_of(gpu);
  state.whole = report.reading;
  state.jobs.clear();
  for (const LocalAttempt* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    if (grant != nullptr && !grant->shared) state.jobs[attempt->key] = report.reading;
  }
  if (!report.processes) return;

  std::vector<gpus::Process> processes = *report.processes;
  std::erase_if(processes, [&](const gpus::Process& each) { return std::ranges::count(own_pids, each.pid) > 0; });
  ProcessAttributor::Attribution attribution = state.attributor.attribute(processes, attempts);
  if (!is_in_host_pid_namespace()) {
    // Memory and processes are read at different moments, so only what two reports agree on counts.
    const Bytes before = std::exchange(state.unlisted, unlisted_memory(report));
    attribution.unknown += std::min(before, state.unlisted);
    attribution.has_unknown |= attribution.unknown > Bytes{};
  }
  std::vector<ForeignProcess> outsiders = foreign_processes_in(attribution, gpu, attempts);
  if (!std::ranges::is_permutation(outsiders, state.outsiders, are_similar)) state.outsiders = std::move(outsiders);
  kill_over_limit(gpu, state, attribution);

  for (const LocalAttempt* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    if (grant == nullptr || !grant->shared || (attribution.has_unknown && !attribution.jobs.contains(attempt->key)))
      continue;
    state.jobs[attempt->key] = reading_of_share(report, attribution.jobs[attempt->key], *grant);
  }
}

void GpuUsage::kill_over_limit(const Gpu& gpu, GpuState& state,
                               const ProcessAttributor::Attribution& attribution) const {
  const auto now = os::Steady::now();
  const auto before = std::exchange(state.over_since, {});
  for (const auto& [key, own] : attribution.jobs) {
    const LocalAttempt& attempt = *jobs_.find(key);
    const DeviceGrant* grant = attempt.grant_on(gpu.uuid);
    // CUDA shows a job with a whole GPU all the memory that there is, which with unified memory is more than the job
    // was granted.
    if (grant != nullptr && !grant->shared && gpu.unified_memory) continue;
    if (own.memory <= (grant != nullptr ? grant->memory : Bytes{}) + kLeeway) continue;
    state.over_since[key] = before.contains(key) ? before.at(key) : now;
    if (now - state.over_since[key] < kOverLimitGrace) continue;
    jobs_.record_failure(
        key, {ExitKind::over_share, os::now(),
              fmt::format("over its share: it held {} of GPU {}, and was granted {}", to_text(*own.memory), gpu.index,
                          grant != nullptr ? to_text(grant->memory) : "none of it")});
    jobs_.kill(key);
  }
}

const std::vector<ForeignProcess>& GpuUsage::outsiders(const std::string& uuid) const {
  static const std::vector<ForeignProcess> none;
  const auto state = states_.find(uuid);
  return state == states_.end() ? none : state->second.outsiders;
}

const GpuUsage::GpuState* GpuUsage::find_fresh(const std::string& uuid) const {
  const auto state = states_.find(uuid);
  return state != states_.end() && monitor_.latest(state->second.card) != nullptr ? &state->second : nullptr;
}

gpus::Reading GpuUsage::reading_of(const AttemptKey& key, const DeviceGrant& device) const {
  const GpuState* state = find_fresh(device.uuid);
  return state != nullptr && state->jobs.contains(key) ? state->jobs.at(key) : gpus::Reading();
}

std::vector<GpuGauges> GpuUsage::gauges() const {
  std::vector<GpuGauges> all;
  const std::vector<const LocalAttempt*> attempts = jobs_.live();
  for (const Gpu& gpu : monitor_.gpus()) {
    const GpuState* state = find_fresh(gpu.uuid);
    const gpus::Reading whole = state != nullptr ? state->whole : gpus::Reading();
    all.push_back({gpu.uuid,
                   whole.memory_used,
                   whole.utilization_percent,
                   whole.memory_busy_percent,
                   {},
                   whole.activity,
                   whole.temperature_celsius,
                   whole.energy_millijoules});
    for (const LocalAttempt* attempt : attempts) {
      const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
      if (grant == nullptr) continue;
      const gpus::Reading own = reading_of(attempt->key, *grant);
      AttemptGauges& of_attempt =
          all.back().tenants.emplace_back(AttemptGauges{.key = attempt->key,
                                                        .memory = own.memory_used,
                                                        .utilization_percent = own.utilization_percent,
                                                        .activity = own.activity});
      const auto place = std::count_if(attempt->record.devices.data(), grant, std::mem_fn(&DeviceGrant::shared));
      const auto account =
          grant->shared ? shares::read_account(attempt->record.share_folder, static_cast<int>(place)) : std::nullopt;
      if (!account) continue;
      of_attempt.allocated = account->allocated;
      of_attempt.unseen = account->unseen;
      of_attempt.since_launch = account->since_launch;
    }
  }
  return all;
}

}  // namespace inspan::agent
