#include "agent/gpu_watch.h"

#include <algorithm>

#include "agent/blame.h"
#include "agent/shares/folder.h"
#include "json/codec_impl.h"
#include "os/log.h"

INSPAN_JSON(inspan::gpus::Health::Faults);

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 500ms;
constexpr Duration kOverFor = 900ms;

// For the modules and local memory that the driver takes by itself, after a job has filled its share.
constexpr Bytes kLeeway = kMegabyte * 256;

// A smaller change in what an outsider holds is not worth a write to the server's disk.
constexpr Bytes kNotable = kMegabyte * 64;

const DeviceGrant* grant_on(const Gpu& gpu, const Supervised& attempt) {
  const auto found = std::ranges::find(attempt.record.devices, gpu.uuid, &DeviceGrant::uuid);
  return found == attempt.record.devices.end() ? nullptr : &*found;
}

gpus::Health::Faults saved_faults(const std::string& path) {
  return json::decode<gpus::Health::Faults>(os::read_file(path).value_or("{}")).value_or(gpus::Health::Faults());
}

// Unknown memory counts only beyond what the jobs there have yet to be seen to hold, since it may be theirs.
std::vector<Outsider> outsiders_in(const GpuUsers::Census& census, const Gpu& gpu,
                                   const std::vector<const Supervised*>& attempts) {
  Bytes rest = census.unknown;
  for (const Supervised* attempt : attempts) {
    const DeviceGrant* grant = grant_on(gpu, *attempt);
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

}  // namespace

GpuWatch::GpuWatch(net::Loop& loop, const gpus::Devices& devices, const Supervisors& supervisors,
                   const std::string& folder, std::function<void(const std::vector<GpuCondition>&)> on_conditions)
    : devices_(devices),
      supervisors_(supervisors),
      faults_path_(folder + "/gpu-faults.json"),
      on_conditions_(std::move(on_conditions)),
      health_(saved_faults(faults_path_)),
      timer_(loop) {
  for (const Gpu& gpu : devices.found()) all_.push_back({&gpu});
}

void GpuWatch::start() {
  for (std::size_t looks = 0; looks < all_.size(); ++looks) look_at_next();
}

// One at a time, since the driver takes milliseconds to answer.
void GpuWatch::look_at_next() {
  Watched& watched = all_[std::exchange(next_, (next_ + 1) % all_.size())];
  const std::vector<const Supervised*> attempts = supervisors_.live();
  if (&watched == all_.data()) take_xids(attempts);
  health_.on_vitals(watched.gpu->uuid, devices_.vendor_of(*watched.gpu).vitals(*watched.gpu), os::now());
  take_census(watched, attempts);
  publish();
  timer_.set(kRound / std::ssize(all_), [this] { look_at_next(); });
}

void GpuWatch::examine(const Supervised& attempt) {
  if (attempt.record.devices.empty()) return;
  std::vector<const Supervised*> attempts = supervisors_.live();
  attempts.push_back(&attempt);
  take_xids(attempts);
  for (const DeviceGrant& device : attempt.record.devices) {
    if (const Gpu* gpu = devices_.find(device.uuid))
      health_.on_vitals(gpu->uuid, devices_.vendor_of(*gpu).vitals(*gpu), os::now());
  }
  publish();
}

void GpuWatch::take_xids(const std::vector<const Supervised*>& attempts) {
  for (const gpus::Xid& xid : devices_.take_xids()) {
    const Gpu& gpu = *devices_.find(xid.uuid);
    const gpus::Diagnosis diagnosis = health_.on_xid(xid, os::now());
    const std::string what = fmt::format("GPU {} reported {}", gpu.index, diagnosis.cause);
    log::warn("{}", what);
    for (const Supervised* attempt : attempts) {
      if (grant_on(gpu, *attempt) == nullptr) continue;
      if (diagnosis.gravity == gpus::Gravity::contained)
        record_blame(attempt->folder, {EndKind::gpu_error, os::now(), "hardware fault: " + what});
      if (diagnosis.gravity == gpus::Gravity::program)
        record_blame(attempt->folder, {EndKind::exited, os::now(), what + ", which does not set it aside"});
    }
  }
}

void GpuWatch::take_census(Watched& watched, const std::vector<const Supervised*>& attempts) {
  const Gpu& gpu = *watched.gpu;
  const gpus::Vendor& vendor = devices_.vendor_of(gpu);
  const auto processes = vendor.processes(gpu);
  watched.shares.clear();
  if (!processes) return;
  GpuUsers::Census census = watched.users.take(*processes, attempts);
  std::vector<Outsider> outsiders = outsiders_in(census, gpu, attempts);
  if (!std::ranges::is_permutation(outsiders, watched.outsiders, much_the_same))
    watched.outsiders = std::move(outsiders);
  end_those_over(watched, census);

  std::optional<std::map<int, int>> busy;
  for (const Supervised* attempt : attempts) {
    const DeviceGrant* grant = grant_on(gpu, *attempt);
    if (grant == nullptr || !grant->shared || (census.has_unknown && !census.jobs.contains(attempt->key))) continue;
    if (watched.shares.empty()) busy = vendor.utilization_by_process(gpu);
    const GpuUsers::Own& own = census.jobs[attempt->key];
    gpus::Reading& reading = watched.shares[attempt->key] = {.memory_used = own.memory};
    if (!busy) continue;
    int percent = 0;
    for (const int pid : own.processes) percent += (*busy)[pid];
    reading.utilization_percent = std::min(percent, 100);
  }
}

void GpuWatch::end_those_over(Watched& watched, const GpuUsers::Census& census) const {
  const auto now = os::Steady::now();
  const auto before = std::exchange(watched.over_since, {});
  for (const auto& [key, own] : census.jobs) {
    const Supervised& attempt = *supervisors_.find(key);
    const DeviceGrant* grant = grant_on(*watched.gpu, attempt);
    if (own.memory <= (grant != nullptr ? grant->memory : Bytes{}) + kLeeway) continue;
    watched.over_since[key] = before.contains(key) ? before.at(key) : now;
    if (now - watched.over_since[key] < kOverFor) continue;
    record_blame(attempt.folder,
                 {EndKind::over_share, os::now(),
                  fmt::format("over its share: it held {} of GPU {}, and was granted {}", to_text(*own.memory),
                              watched.gpu->index, grant != nullptr ? to_text(grant->memory) : "none of it")});
    supervisors_.punish(key);
  }
}

void GpuWatch::publish() {
  const gpus::Health::Faults& faults = health_.faults();
  if (faults != saved_ && os::replace_file(faults_path_, json::encode(faults))) saved_ = faults;
  std::vector<GpuCondition> conditions;
  for (const Watched& watched : all_) {
    const auto fault = faults.find(watched.gpu->uuid);
    if (fault == faults.end() && watched.outsiders.empty()) continue;
    conditions.push_back(
        {watched.gpu->uuid, fault == faults.end() ? std::nullopt : std::optional(fault->second), watched.outsiders});
  }
  if (conditions != published_) on_conditions_(published_ = std::move(conditions));
}

gpus::Reading GpuWatch::reading_of(const AttemptKey& key, const DeviceGrant& device) const {
  if (!device.shared) return devices_.read(device.uuid);
  const auto watched = std::ranges::find(all_, devices_.find(device.uuid), &Watched::gpu);
  return watched != all_.end() && watched->shares.contains(key) ? watched->shares.at(key) : gpus::Reading();
}

std::vector<GpuGauges> GpuWatch::gauges() const {
  std::vector<GpuGauges> all;
  const std::vector<const Supervised*> attempts = supervisors_.live();
  for (const Watched& watched : all_) {
    const Gpu& gpu = *watched.gpu;
    const gpus::Reading whole = devices_.read(gpu.uuid);
    all.push_back({gpu.uuid, whole.memory_used, whole.utilization_percent, whole.memory_busy_percent});
    for (const Supervised* attempt : attempts) {
      const DeviceGrant* grant = grant_on(gpu, *attempt);
      if (grant == nullptr) continue;
      const gpus::Reading own = grant->shared ? reading_of(attempt->key, *grant) : whole;
      TenantGauges& tenant =
          all.back().tenants.emplace_back(TenantGauges{attempt->key, own.memory_used, own.utilization_percent});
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
