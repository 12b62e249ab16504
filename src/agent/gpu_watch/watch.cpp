#include "agent/gpu_watch/watch.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"

namespace inspan::agent {
namespace {

// The server refuses a longer cause, and a driver's own message can be part of a cause.
constexpr std::size_t kMaxCauseLength = 400;

void log_changes(const Gpu& gpu, const GpuCondition& before, const GpuCondition& now) {
  if (now.fault && now.fault->lasts && now.fault != before.fault)
    log::warn("GPU {} has a fault: {}", gpu.index, now.fault->cause);
  if (now.outage && !now.outage->routine && now.outage != before.outage)
    log::warn("GPU {} takes no work: {}", gpu.index, now.outage->cause);
}

}  // namespace

GpuWatch::GpuWatch(net::Loop& loop, gpu_helper::Monitor& monitor, const NodeJobs& jobs, const std::string& folder,
                   ShareFolders share_folders, Handlers handlers)
    : monitor_(monitor),
      jobs_(jobs),
      handlers_(std::move(handlers)),
      usage_(monitor, jobs),
      self_tests_(loop, monitor.environment(), std::move(share_folders),
                  [this](const Gpu& gpu, const SelfTest::Results& results) {
                    // A card that is wrong only now and then would pass the next test, so a wrong answer is a fault and
                    // not an outage.
                    for (const gpu_helper::HelperResult& outcome : {results.cuda, results.share}) {
                      if (outcome.verdict == gpu_helper::HelperStatus::miscalculated)
                        faults_.on_miscalculation(gpu.uuid, outcome.cause);
                    }
                    update();
                  }),
      faults_(monitor, jobs, folder,
              [this](const std::string& uuid, bool has_fault) { self_tests_.make_due(uuid, has_fault); }),
      reset_(loop, {monitor, self_tests_, faults_, [this](const Gpu& gpu) { return outage_of(gpu); }, jobs,
                    [this](const ResetProgress& progress) {
                      update();
                      handlers_.on_reset(progress);
                    }}) {}

void GpuWatch::start() {
  monitor_.on_report = [this](const gpu_helper::CardReport& report) { on_report(report); };
  monitor_.on_change = [this] { update(); };
  std::set<std::string> cards;
  for (const Gpu& gpu : monitor_.gpus()) cards.insert(gpus::card_of(gpu));
  for (const std::string& card : cards) {
    if (const gpu_helper::CardReport* report = monitor_.latest(card)) on_report(*report);
  }
  update();
}

const Gpu* GpuWatch::find(const std::string& uuid) const {
  const auto gpu = std::ranges::find(monitor_.gpus(), uuid, &Gpu::uuid);
  return gpu == monitor_.gpus().end() ? nullptr : &*gpu;
}

std::string GpuWatch::card_of(const std::string& uuid) const {
  const Gpu* gpu = find(uuid);
  return gpu != nullptr ? gpus::card_of(*gpu) : uuid;
}

GpuFaults::Attempts GpuWatch::exposed_attempts() const {
  GpuFaults::Attempts attempts = jobs_.live();
  for (const AttemptKey& key : examined_) attempts.push_back(jobs_.find(key));
  return attempts;
}

void GpuWatch::on_report(const gpu_helper::CardReport& report) {
  faults_.on_report(report, exposed_attempts());
  for (const gpu_helper::GpuReport& each : report.gpus) {
    vitals_[each.uuid] = each.vitals;
    if (const Gpu* gpu = find(each.uuid)) usage_.on_report(*gpu, each, self_tests_.pids(each.uuid));
  }
}

void GpuWatch::update() {
  faults_.check(exposed_attempts());
  start_self_tests();
  publish();
  release_waiters();
}

void GpuWatch::start_self_tests() {
  std::set<std::string> held;
  std::set<std::string> wanted;
  for (const LocalAttempt* attempt : jobs_.live()) {
    for (const DeviceGrant& device : attempt->record.devices) held.insert(device.uuid);
  }
  for (const auto& [key, waiter] : waiting_) {
    for (const DeviceGrant& device : waiter.devices) wanted.insert(device.uuid);
  }
  for (const Gpu& gpu : monitor_.gpus()) {
    const GpuFault* fault = faults_.fault_of(gpu.uuid);
    const bool is_empty = !held.contains(gpu.uuid) && are_negligible(usage_.outsiders(gpu.uuid));
    if (is_empty && !driver_outage(gpu) && (fault == nullptr || !fault->lasts))
      self_tests_.start_if_due(gpu, wanted.contains(gpu.uuid));
  }
}

std::optional<GpuOutage> GpuWatch::driver_outage(const Gpu& gpu) const {
  if (auto outage = monitor_.outage(gpus::card_of(gpu))) return outage;
  const auto vitals = vitals_.find(gpu.uuid);
  const auto cause = vitals == vitals_.end() ? std::nullopt : gpus::why_unusable(vitals->second);
  return cause ? std::optional(GpuOutage{*cause}) : std::nullopt;
}

std::optional<GpuOutage> GpuWatch::outage_of(const Gpu& gpu) const {
  std::optional<GpuOutage> outage = driver_outage(gpu);
  if (!outage) outage = self_tests_.outage(gpu.uuid);
  if (outage) outage->cause = outage->cause.substr(0, kMaxCauseLength);
  return outage;
}

bool GpuWatch::is_ready() const {
  return std::ranges::none_of(conditions_, [](const GpuCondition& gpu) { return gpu.outage && gpu.outage->routine; });
}

void GpuWatch::publish() {
  GpuInventory inventory{monitor_.gpus(), monitor_.problems()};
  if (const auto problem = faults_.problem()) inventory.problems.push_back(*problem);
  std::vector<GpuCondition> conditions;
  for (Gpu& gpu : inventory.gpus) {
    if (gpu.can_be_shared()) {
      const bool is_exclusive = vitals_[gpu.uuid].compute_mode == gpus::ComputeMode::exclusive;
      gpu.whole_only = is_exclusive ? "its compute mode lets only one process use it"
                                    : self_tests_.why_whole_only(gpu.uuid).substr(0, kMaxCauseLength);
    }
    GpuCondition condition{.uuid = gpu.uuid, .outsiders = usage_.outsiders(gpu.uuid), .outage = outage_of(gpu)};
    if (const GpuFault* fault = faults_.fault_of(gpu.uuid))
      condition.fault = {fault->at, fault->cause.substr(0, kMaxCauseLength), fault->lasts};
    const auto before = std::ranges::find(conditions_, gpu.uuid, &GpuCondition::uuid);
    log_changes(gpu, before == conditions_.end() ? GpuCondition() : *before, condition);
    if (condition != GpuCondition{gpu.uuid}) conditions.push_back(std::move(condition));
  }
  if (inventory != inventory_) handlers_.on_inventory(inventory_.emplace(std::move(inventory)));
  if (conditions != conditions_) handlers_.on_conditions(conditions_ = std::move(conditions));
}

void GpuWatch::when_usable(const AttemptKey& key, std::vector<DeviceGrant> devices,
                           std::function<void(const Result<>&)> then) {
  waiting_[key] = {std::move(devices), std::move(then)};
  update();
}

void GpuWatch::release_waiters() {
  std::vector<std::pair<Waiter, Result<>>> released;
  std::erase_if(waiting_, [&](const auto& entry) {
    bool waits = false;
    Result<> usable;
    for (const DeviceGrant& device : entry.second.devices) {
      const Gpu* gpu = find(device.uuid);
      const std::optional<GpuOutage> outage = gpu != nullptr ? outage_of(*gpu) : std::nullopt;
      waits |= outage || self_tests_.is_running(device.uuid);
      if (outage && !outage->routine)
        usable = fail(ErrorKind::failed, "GPU {} is set aside: {}", device.index, outage->cause);
    }
    if (waits && usable) return false;
    released.emplace_back(entry.second, usable);
    return true;
  });
  for (const auto& [waiter, usable] : released) waiter.then(usable);
}

void GpuWatch::retest() {
  for (const Gpu& gpu : monitor_.gpus()) self_tests_.make_due(gpu.uuid, false);
  update();
}

void GpuWatch::refresh(const std::vector<DeviceGrant>& devices) {
  for (const DeviceGrant& device : devices)
    monitor_.request_report(card_of(device.uuid), false, [](const gpu_helper::CardReport* /*unused*/) {});
}

void GpuWatch::examine(const LocalAttempt& attempt, const net::Callback& then) {
  const AttemptKey key = attempt.key;
  examined_.insert(key);
  // The present state of the GPUs says nothing about a job that ended while the agent was down.
  const bool has_just_ended = os::now() - attempt.progress.ending->at < std::chrono::seconds(2);
  const auto unanswered = std::make_shared<std::size_t>(attempt.record.devices.size());
  for (const DeviceGrant& device : attempt.record.devices) {
    monitor_.request_report(card_of(device.uuid), false, [=, this](const gpu_helper::CardReport* /*unused*/) {
      const Gpu* gpu = find(device.uuid);
      if (const auto outage = gpu != nullptr ? driver_outage(*gpu) : std::nullopt;
          has_just_ended && outage && !outage->routine) {
        jobs_.record_failure(
            key, {ExitKind::gpu_error, os::now(), fmt::format("GPU {} is set aside: {}", gpu->index, outage->cause)});
      }
      if (--*unanswered > 0) return;
      examined_.erase(key);
      then();
    });
  }
}

void GpuWatch::list_processes(const std::string& uuid, std::function<void(const std::vector<gpus::Process>&)> then) {
  // A GPU that gives shares is a whole card, so its report has no other GPU.
  monitor_.request_report(uuid, true, [then = std::move(then)](const gpu_helper::CardReport* report) {
    const bool is_known = report != nullptr && !report->gpus.empty() && report->gpus.front().processes;
    then(is_known ? *report->gpus.front().processes : std::vector<gpus::Process>());
  });
}

}  // namespace inspan::agent
