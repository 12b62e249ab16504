#include "core/control/nodes/gpus.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/attempts.h"
#include "core/model/gpu_outages.h"

namespace inspan::control {
namespace {

std::string gpu_label(const Node& node, const Gpu& gpu) {
  return fmt::format("GPU {} of {}", gpu.index, node.name);
}

std::optional<scheduler::Withheld> withheld_of(const Node& node, int position) {
  const Gpu& gpu = node.hardware.gpus[position];
  if (const auto cause = node.why_set_aside(gpu.uuid))
    return scheduler::Withheld{position, gpu.memory, false,
                               fmt::format("{} is set aside: {}", gpu_label(node, gpu), *cause)};
  if (const GpuOutage* routine = node.routine_outage(gpu.uuid)) {
    return scheduler::Withheld{position, gpu.memory, false,
                               fmt::format("{} waits for {}", gpu_label(node, gpu), printable(routine->cause))};
  }
  const GpuCondition* condition = node.condition_of(gpu.uuid);
  if (condition == nullptr || condition->outsiders.empty()) return std::nullopt;
  Bytes all;
  for (const ForeignProcess& outsider : condition->outsiders) all += outsider.memory;
  const auto others = std::ssize(condition->outsiders) - 1;
  return scheduler::Withheld{
      position, std::min(all, gpu.memory), are_negligible(condition->outsiders),
      fmt::format("{} is in use outside inspan: {}{}", gpu_label(node, gpu), to_text(condition->outsiders.front()),
                  others > 0 ? fmt::format(", and with {} more {}", others, to_text(all)) : "")};
}

Result<const Gpu*> gpu_by_index(const Node& node, int index) {
  const auto gpu = std::ranges::find(node.hardware.gpus, index, &Gpu::index);
  if (gpu != node.hardware.gpus.end()) return &*gpu;
  return fail(ErrorKind::not_found, "{} has no GPU {}; `inspan status -v` lists them", node.name, index);
}

// Fails if a run has the GPU. A reset takes the whole card, so all its MIG instances must be empty.
Result<> check_empty(const State& state, const NodeState& node, const Gpu& target) {
  for (const Gpu& gpu : node.record.hardware.gpus) {
    const bool is_sibling = gpu.mig && target.mig && gpu.mig->card_uuid == target.mig->card_uuid;
    if (gpu.uuid != target.uuid && !is_sibling) continue;
    for (const AttemptKey& key : node.attempts) {
      const Run& run = state.runs.at(key.run);
      if (std::ranges::count(run.jobs.at(key.job).grant.devices, gpu.uuid, &DeviceGrant::uuid) == 0) continue;
      return fail(ErrorKind::conflict, "{} has the run {}; stop it, or drain the GPU and wait",
                  gpu_label(node.record, gpu), run.submission->name);
    }
  }
  return {};
}

// A job that had ended well before the fault failed for a reason of its own, though the server hears of both at once.
bool ended_before(const std::vector<AttemptReport>& reports, const AttemptKey& key, const GpuFault& fault) {
  constexpr Duration kNoticedWithin = std::chrono::milliseconds(2600);
  const auto report = std::ranges::find(reports, key, &AttemptReport::key);
  return report != reports.end() && report->progress.ending && report->progress.ending->at < fault.at - kNoticedWithin;
}

void end_attempts_on_gpu(State& state, const NodeState& node, const Gpu& gpu, const GpuFault& fault,
                         const std::vector<AttemptReport>& reports, Time now) {
  for (const AttemptKey& key : std::set(node.attempts)) {
    Attempt* attempt = state.live_attempt(key);
    if (attempt == nullptr || ended_before(reports, key, fault)) continue;
    if (std::ranges::count(attempt->grant.devices, gpu.uuid, &DeviceGrant::uuid) > 0)
      on_gpu_fault(state, *attempt, fmt::format("{} failed: {}", gpu_label(node.record, gpu), printable(fault.cause)),
                   now);
  }
}

// Adds the node's active faults to the reported conditions. Only an administrator clears a fault, even if the agent has
// lost its note of it, as to a full disk.
std::vector<GpuCondition> with_active_faults(std::vector<GpuCondition> conditions, const Node& node) {
  // A GPU that is not listed now may come back with its driver, so its fault is kept too, within a bound.
  for (const GpuCondition& gpu : node.conditions) {
    const GpuFault* fault = node.active_fault(gpu.uuid);
    if (fault == nullptr || conditions.size() >= 2 * kMaxGpusPerNode) continue;
    const auto known = std::ranges::find(conditions, gpu.uuid, &GpuCondition::uuid);
    GpuCondition& condition = known != conditions.end() ? *known : conditions.emplace_back(GpuCondition{gpu.uuid});
    if (!condition.fault) condition.fault = {fault->at, fault->cause};
  }
  return conditions;
}

// Returns to service the GPUs that a reset has repaired. The reset counts as failed if a GPU that it was for is still
// set aside.
void finish_reset(State& state, NodeState& node, Time now) {
  ResetProgress& reset = *node.reset;
  Node& record = node.record;
  for (const Gpu& gpu : record.hardware.gpus) {
    if (!reset.gpus.empty() && std::ranges::count(reset.gpus, gpu.uuid) == 0) continue;
    if (const GpuFault* fault = record.active_fault(gpu.uuid);
        fault != nullptr && !fault->lasts && fault->at < reset.mends) {
      record.returned_gpus[gpu.uuid] = fault->at;
      journal_of(state).nodes.insert(record.name);
    }
    const std::optional<std::string> cause = record.why_set_aside(gpu.uuid);
    // A reset of the whole node is not meant to return a GPU that an administrator has drained.
    if (!cause || (reset.gpus.empty() && record.active_fault(gpu.uuid) == nullptr)) continue;
    reset.status = ResetStatus::failed;
    reset.message +=
        fmt::format("; GPU {0} is still set aside ({1}), and `inspan node resume {2} --gpu {0}` returns it", gpu.index,
                    *cause, record.name);
  }
  withhold_gpus(state, node, now);
}

}  // namespace

void withhold_gpus(State& state, const NodeState& node, Time now) {
  withhold_gpus(state.scheduler, node.record, now);
}

void withhold_gpus(scheduler::Scheduler& scheduler, const Node& node, Time now) {
  std::vector<scheduler::Withheld> withheld;
  for (int position = 0; position < std::ssize(node.hardware.gpus); ++position) {
    if (auto own = withheld_of(node, position)) withheld.push_back(std::move(*own));
  }
  scheduler.set_withheld(node.name, std::move(withheld), node.other_pods.value_or(OtherPods()), now);
}

void on_conditions(State& state, NodeState& node, const std::vector<GpuCondition>& reported,
                   const std::vector<AttemptReport>& attempts, Time now) {
  const std::vector<GpuCondition> conditions = with_active_faults(reported, node.record);
  if (conditions != node.record.conditions) {
    const Node before = node.record;
    node.record.conditions = conditions;
    journal_of(state).nodes.insert(node.record.name);
    for (const Gpu& gpu : node.record.hardware.gpus) {
      const GpuFault* fault = node.record.active_fault(gpu.uuid);
      const GpuOutage* trouble = non_routine_outage(node.record, gpu.uuid);
      if (fault == nullptr && trouble != nullptr && non_routine_outage(before, gpu.uuid) == nullptr)
        log_event(state, node, "gpu.failed",
                  fmt::format("GPU {} is set aside: {}", gpu.index, printable(trouble->cause)), now);
      if (before.why_set_aside(gpu.uuid) && !node.record.why_set_aside(gpu.uuid) &&
          node.record.routine_outage(gpu.uuid) == nullptr)
        log_event(state, node, "gpu.resumed", fmt::format("GPU {} takes work again", gpu.index), now);
      if (fault == nullptr || before.active_fault(gpu.uuid) != nullptr) continue;
      const std::string cause = printable(fault->cause);
      log_event(state, node, "gpu.failed", fmt::format("GPU {} is set aside: {}", gpu.index, cause), now);
      end_attempts_on_gpu(state, node, gpu, *fault, attempts, now);
    }
  }
  withhold_gpus(state, node, now);
}

std::optional<std::string> gpu_outage_of(const State& state, const Run& run) {
  for (const Attempt& job : run.jobs) {
    if (!job.live()) continue;
    const Node& node = state.nodes.at(job.node).record;
    for (const Gpu& gpu : node.hardware.gpus) {
      const GpuOutage* trouble = non_routine_outage(node, gpu.uuid);
      if (trouble != nullptr && std::ranges::count(job.grant.devices, gpu.uuid, &DeviceGrant::uuid) > 0)
        return fmt::format("{} is set aside: {}", gpu_label(node, gpu), printable(trouble->cause));
    }
  }
  return std::nullopt;
}

Result<> check_not_resetting(const NodeState& node) {
  if (!node.reset || node.reset->status != ResetStatus::running) return {};
  return fail(ErrorKind::conflict, "a reset of {} is under way: {}", node.record.name, node.reset->message);
}

Result<> on_drain_gpu(State& state, const std::string& node, int index, bool draining, const std::string& user,
                      Time now) {
  INSPAN_TRY(found, node_named(state, node));
  Node& record = found->record;
  INSPAN_TRY(gpu, gpu_by_index(record, index));
  const GpuFault* fault = record.active_fault(gpu->uuid);
  if (!draining && fault != nullptr && fault->lasts) {
    return fail(ErrorKind::conflict,
                "{} still shows its fault: {}; try `inspan node reset {} --gpu {}`, or restart the node",
                gpu_label(record, *gpu), printable(fault->cause), node, index);
  }
  const GpuOutage* trouble = non_routine_outage(record, gpu->uuid);
  if (!draining && trouble != nullptr && fault == nullptr && !record.drained_gpus.contains(gpu->uuid)) {
    return fail(ErrorKind::conflict, "{} cannot take work: {}; it returns by itself once that is mended",
                gpu_label(record, *gpu), printable(trouble->cause));
  }
  if (!draining && !record.why_set_aside(gpu->uuid)) return check_not_resetting(*found);
  if (draining && record.drained_gpus.contains(gpu->uuid)) return {};
  if (draining) {
    record.drained_gpus[gpu->uuid] = user;
  } else {
    record.drained_gpus.erase(gpu->uuid);
    if (fault != nullptr) record.returned_gpus[gpu->uuid] = fault->at;
  }
  journal_of(state).nodes.insert(node);
  log_event(state, *found, draining ? "gpu.draining" : "gpu.resumed",
            fmt::format("GPU {} takes {}", index, draining ? "no new work" : "work again"), now, user);
  withhold_gpus(state, *found, now);
  return {};
}

Result<ResetProgress> on_reset(State& state, const std::string& node, std::optional<int> index, Duration pause,
                               const std::string& user, Time now) {
  INSPAN_TRY(found, node_named(state, node));
  if (pause < Duration() || pause > std::chrono::hours(1))
    return fail(ErrorKind::invalid, "a reset can pause for an hour at most");
  if (!found->connected) return fail(ErrorKind::conflict, "the agent of {} is not connected", node);
  if (found->reset && !found->reset->pausing) INSPAN_CHECK(check_not_resetting(*found));
  // The id comes from the clock, so that it also rises over a restart of the server, which stores none.
  ResetOrder order{std::max(now.time_since_epoch().count(), found->reset ? found->reset->id + 1 : 0), {}, pause};
  if (index) {
    // A card in MIG mode can be named by its own index, as by that of any of its instances.
    const std::vector<Gpu>& all = found->record.hardware.gpus;
    const auto instance =
        std::ranges::find_if(all, [&](const Gpu& each) { return each.mig && each.mig->card_index == index; });
    INSPAN_TRY(gpu, gpu_by_index(found->record, instance != all.end() ? instance->index : *index));
    INSPAN_CHECK(check_empty(state, *found, *gpu));
    order.gpu = gpu->uuid;
  }
  journal_of(state).resets[node] = order;
  log_event(state, *found, "node.resetting",
            index ? fmt::format("resets GPU {}", *index) : "lets go of its GPUs' driver", now, user);
  return found->reset.emplace(ResetProgress{order.id, ResetStatus::running, "waiting for the agent"});
}

void on_reset_progress(State& state, NodeState& node, const std::optional<ResetProgress>& progress, Time now) {
  const bool was_running = node.reset && node.reset->status == ResetStatus::running;
  // A hello repeats the result of a reset that is long over.
  if (!was_running && (!progress || (node.reset && progress->id <= node.reset->id))) return;
  if (progress && (!node.reset || progress->id >= node.reset->id)) {
    node.reset = progress;
    node.reset->message = printable(progress->message);
    if (progress->status == ResetStatus::done) finish_reset(state, node, now);
  } else if (was_running) {
    node.reset = {node.reset->id, ResetStatus::failed, "it was cut short by a break in the agent's connection"};
  }
  if (was_running && node.reset->status != ResetStatus::running)
    log_event(state, node, "node.reset", fmt::format("reset {}: {}", name_of(node.reset->status), node.reset->message),
              now);
}

}  // namespace inspan::control
