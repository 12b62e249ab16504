#include "agent/gpu_watch/usage.h"

#include <algorithm>
#include <utility>

#include "agent/shares/folder.h"
#include "share/api/protocol.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOverFor = 900ms;

// A job may exceed its limit by this much, for the modules and local memory that the driver takes by itself after the
// job has filled its share.
constexpr Bytes kLeeway{share::kLeewayBytes};

// A smaller change in what a foreign process holds is not worth a write to the server's disk.
constexpr Bytes kNotable = kMegabyte * 64;

// Returns the foreign processes to report, the largest first. Memory of unknown owners counts as foreign only beyond
// the part of the jobs' grants that they have not been seen to hold, since it may be theirs.
std::vector<Outsider> outsiders_in(const GpuUsers::Census& census, const Gpu& gpu,
                                   const std::vector<const Supervised*>& attempts) {
  Bytes rest = census.unknown;
  for (const Supervised* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    const auto own = census.jobs.find(attempt->key);
    const Bytes seen = own == census.jobs.end() ? Bytes{} : own->second.memory.value_or(Bytes{});
    if (grant != nullptr) rest -= std::clamp(grant->memory - seen, Bytes{}, rest);
  }
  std::vector<Outsider> outsiders = census.outsiders;
  const auto largest_first = [](const Outsider& each) { return std::pair(-each.memory.value, each.pid); };
  std::ranges::sort(outsiders, {}, largest_first);
  for (; outsiders.size() >= kMostOutsiders; outsiders.pop_back()) rest += outsiders.back().memory;
  if (rest.value > 0) outsiders.push_back({.memory = rest});
  std::ranges::sort(outsiders, {}, largest_first);
  return outsiders;
}

bool much_the_same(const Outsider& a, const Outsider& b) {
  return a.pid == b.pid && a.graphics == b.graphics && std::abs((a.memory - b.memory).value) < kNotable.value;
}

// Returns the used memory that no listed process holds. NVIDIA's open driver leaves the processes of other PID
// namespaces out of its list, but still counts their memory as used.
Bytes unlisted_memory(const gpu_helper::GpuReport& report) {
  Bytes rest = report.reading.memory_used.value_or(Bytes{});
  for (const gpus::Process& process : *report.processes) rest -= process.memory.value_or(rest);
  return rest > kLeeway ? rest : Bytes{};
}

// Returns the part of a GPU's figures that is due to the job with one of its shares.
gpus::Reading share_of(const gpu_helper::GpuReport& report, const GpuUsers::Own& own, const DeviceGrant& grant) {
  const GpuActivity& all = report.reading.activity;
  gpus::Reading reading{.memory_used = own.memory, .activity = {.throttle = all.throttle}};
  if (!report.busy_processes) return reading;
  int own_percent = 0;
  int total_percent = 0;
  for (const auto& [pid, percent] : *report.busy_processes) {
    // This list has the host's ids even where the list of processes has those of the agent's namespace.
    const bool is_listed = std::ranges::count(*report.processes, pid, &gpus::Process::pid) > 0;
    if (!is_listed && percent > 0 && !sees_all_processes()) return reading;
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
  const std::vector<const Supervised*> attempts = jobs_.live();
  Watched& watched = watched_[gpu.uuid];
  watched.card = gpus::card_of(gpu);
  watched.whole = report.reading;
  watched.jobs.clear();
  for (const Supervised* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    if (grant != nullptr && !grant->shared) watched.jobs[attempt->key] = report.reading;
  }
  if (!report.processes) return;

  std::vector<gpus::Process> processes = *report.processes;
  std::erase_if(processes, [&](const gpus::Process& each) { return std::ranges::count(own_pids, each.pid) > 0; });
  GpuUsers::Census census = watched.users.take(processes, attempts);
  if (!sees_all_processes()) {
    // Memory and processes are read at different moments, so only what two reports agree on counts.
    const Bytes before = std::exchange(watched.unlisted, unlisted_memory(report));
    census.unknown += std::min(before, watched.unlisted);
    census.has_unknown |= census.unknown > Bytes{};
  }
  std::vector<Outsider> outsiders = outsiders_in(census, gpu, attempts);
  if (!std::ranges::is_permutation(outsiders, watched.outsiders, much_the_same))
    watched.outsiders = std::move(outsiders);
  end_those_over(gpu, watched, census);

  for (const Supervised* attempt : attempts) {
    const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
    if (grant == nullptr || !grant->shared || (census.has_unknown && !census.jobs.contains(attempt->key))) continue;
    watched.jobs[attempt->key] = share_of(report, census.jobs[attempt->key], *grant);
  }
}

void GpuUsage::end_those_over(const Gpu& gpu, Watched& watched, const GpuUsers::Census& census) const {
  const auto now = os::Steady::now();
  const auto before = std::exchange(watched.over_since, {});
  for (const auto& [key, own] : census.jobs) {
    const Supervised& attempt = *jobs_.find(key);
    const DeviceGrant* grant = attempt.grant_on(gpu.uuid);
    // CUDA shows a job with a whole GPU all the memory that there is, which with unified memory is more than the job
    // was granted.
    if (grant != nullptr && !grant->shared && gpu.unified_memory) continue;
    if (own.memory <= (grant != nullptr ? grant->memory : Bytes{}) + kLeeway) continue;
    watched.over_since[key] = before.contains(key) ? before.at(key) : now;
    if (now - watched.over_since[key] < kOverFor) continue;
    jobs_.blame(key, {EndKind::over_share, os::now(),
                      fmt::format("over its share: it held {} of GPU {}, and was granted {}", to_text(*own.memory),
                                  gpu.index, grant != nullptr ? to_text(grant->memory) : "none of it")});
    jobs_.kill(key);
  }
}

const std::vector<Outsider>& GpuUsage::outsiders(const std::string& uuid) const {
  static const std::vector<Outsider> none;
  const auto watched = watched_.find(uuid);
  return watched == watched_.end() ? none : watched->second.outsiders;
}

const GpuUsage::Watched* GpuUsage::if_fresh(const std::string& uuid) const {
  const auto watched = watched_.find(uuid);
  return watched != watched_.end() && monitor_.latest(watched->second.card) != nullptr ? &watched->second : nullptr;
}

gpus::Reading GpuUsage::reading_of(const AttemptKey& key, const DeviceGrant& device) const {
  const Watched* watched = if_fresh(device.uuid);
  return watched != nullptr && watched->jobs.contains(key) ? watched->jobs.at(key) : gpus::Reading();
}

std::vector<GpuGauges> GpuUsage::gauges() const {
  std::vector<GpuGauges> all;
  const std::vector<const Supervised*> attempts = jobs_.live();
  for (const Gpu& gpu : monitor_.gpus()) {
    const Watched* watched = if_fresh(gpu.uuid);
    const gpus::Reading whole = watched != nullptr ? watched->whole : gpus::Reading();
    all.push_back({gpu.uuid,
                   whole.memory_used,
                   whole.utilization_percent,
                   whole.memory_busy_percent,
                   {},
                   whole.activity,
                   whole.temperature_celsius,
                   whole.energy_millijoules});
    for (const Supervised* attempt : attempts) {
      const DeviceGrant* grant = attempt->grant_on(gpu.uuid);
      if (grant == nullptr) continue;
      const gpus::Reading own = reading_of(attempt->key, *grant);
      TenantGauges& tenant =
          all.back().tenants.emplace_back(TenantGauges{.key = attempt->key,
                                                       .memory = own.memory_used,
                                                       .utilization_percent = own.utilization_percent,
                                                       .activity = own.activity});
      const auto place = std::count_if(attempt->record.devices.data(), grant, std::mem_fn(&DeviceGrant::shared));
      const auto account =
          grant->shared ? shares::read_account(attempt->record.share_folder, static_cast<int>(place)) : std::nullopt;
      if (!account) continue;
      tenant.allocated = account->allocated;
      tenant.unseen = account->unseen;
      tenant.since_launch = account->since_launch;
    }
  }
  return all;
}

}  // namespace inspan::agent
