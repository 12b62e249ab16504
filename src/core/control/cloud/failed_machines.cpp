#include "core/control/cloud/failed_machines.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/reconciliation.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/nodes/nodes.h"
#include "core/control/recovery/gang_fence.h"
#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWarmUp = 5min;
constexpr Duration kLeaveTimeout = 5min;  // How long to wait for the consent of a defective machine's agent.
// How long to wait for a GPU's self-test or reset, a stalled job, or a deletion.
constexpr Duration kStuckTimeout = 30min;
constexpr Duration kWarnEvery = 4h;

// Several nodes that fall silent together point to a fault of the server, and so get this many times `lost_after`.
constexpr int kSharedSilenceFactor = 3;

const Attempt& attempt_of(const State& state, const AttemptKey& key) {
  return state.runs.at(key.run).jobs.at(key.job);
}

// Returns when the attempt's supervisor has surely ended it. A job whose start was never reported may have begun as the
// node fell silent.
std::optional<Time> overdue_at(const State& state, const NodeState& node, const Attempt& attempt) {
  const RunSpec& spec = state.runs.at(attempt.key.run).spec();
  if (!spec.max_duration) return std::nullopt;
  Time started = std::max(attempt.progress.started_at.value_or(node.disconnected_at), attempt.assigned_at);
  // The start is by the node's clock, which may be ahead.
  if (!node.connected) started = std::min(started, std::max(node.disconnected_at, attempt.assigned_at));
  return started + *spec.max_duration + spec.stop_duration.value_or(kStuckTimeout) + state.settings.lost_after;
}

bool is_overdue(State& state, const NodeState& node, const Attempt& attempt, Time now) {
  const std::optional<Time> due = overdue_at(state, node, attempt);
  if (due && now < *due) state.cloud.review_by(*due);
  return due && now >= *due;
}

// Returns whether each job on a lost node is ending anyway, has agreed to be replaced, or must have ended.
bool has_only_expendable_jobs(State& state, const NodeState& node, Time now) {
  return std::ranges::all_of(node.attempts, [&](const AttemptKey& key) {
    const Run& run = state.runs.at(key.run);
    const Attempt& attempt = attempt_of(state, key);
    return run.state.verdict ||
           (policy_of(run).agrees_to_replacement(run) && !may_be_vouched_for(state, run, attempt)) ||
           is_overdue(state, node, attempt, now);
  });
}

bool has_only_stalled_jobs(State& state, const NodeState& node, Time now) {
  return std::ranges::all_of(node.attempts, [&](const AttemptKey& key) {
    const Attempt& attempt = attempt_of(state, key);
    return attempt.want != DesiredState::run || !attempt.progress.started_at || is_overdue(state, node, attempt, now);
  });
}

// Deletes a machine that may have jobs. The node stays, with its attempts, so that none of them is replaced while it
// may still run.
void delete_with_jobs(State& state, InstanceState& instance, const NodeState& node, const std::string& reason,
                      Time now) {
  if (node.connected) {
    journal_of(state).hang_ups.push_back(node.link);
    on_link_lost(state, {node.record.name, node.record.fleet, node.link}, now);
  }
  instance.record.keeps_node = !node.attempts.empty();
  release_instance(state, instance, reason, now);
}

void count_silence(State& state, InstanceState& instance, const NodeState& node, Time now) {
  if (node.reclaimed) return;
  const Run* suspect = run_started_on(state, node);
  const std::string what = suspect == nullptr ? "it joined and fell silent" : "it fell silent under a job";
  if (suspect != nullptr) suspect_run(state, instance, *suspect, what);
  const bool is_on_probation = instance.record.suspicion.has_value();
  count_waste(state, instance, {what}, now);
  if (is_on_probation && suspect != nullptr && keeps_wasting(state.cloud.fleets.at(node.record.fleet), *suspect)) {
    stop_attempts(state, state.runs.at(suspect->id()), DesiredState::kill,
                  "stopped, since one new machine after another fell silent under it", now);
  }
}

struct Defect {
  std::string what;
  Duration timeout;
};

std::optional<Defect> defect_of(const State& state, const Instance& instance, const Node& node) {
  const Duration warm_up = warm_up_of(state, instance);
  if (const std::optional<std::string> why = node.why_unhealthy())
    return Defect{"it stayed unhealthy: " + *why, warm_up};
  if (const int sold = instance.lease.offer.machine.gpus; std::ssize(node.hardware.gpus) < sold)
    return Defect{fmt::format("its agent finds {} of its {}", node.hardware.gpus.size(), counted(sold, "GPU")),
                  warm_up};
  std::optional<Defect> worst;
  for (const Gpu& gpu : node.hardware.gpus) {
    const GpuCondition* condition = node.condition_of(gpu.uuid);
    std::optional<Defect> own;
    if (const GpuFault* fault = node.active_fault(gpu.uuid)) {
      // An administrator may want to reset a machine that has worked. A new machine is cheaper to replace.
      own = {fmt::format("GPU {} failed: {}", gpu.index, printable(fault->cause)),
             instance.worked ? warm_up : Duration()};
    } else if (condition != nullptr && condition->outage) {
      const GpuOutage& outage = *condition->outage;
      own = {fmt::format("GPU {} {} {}", gpu.index,
                         outage.routine ? "waited too long for" : "stayed out of service:", printable(outage.cause)),
             outage.routine ? kStuckTimeout : warm_up};
    }
    if (own && (!worst || own->timeout < worst->timeout)) worst = std::move(own);
  }
  return worst;
}

void check_connected(State& state, InstanceState& instance, const NodeState& node, Time now) {
  const std::optional<Defect> defect = defect_of(state, instance.record, node.record);
  const bool is_empty = node.attempts.empty();
  const bool is_useless = defect && node.strays.empty() && !node.record.draining &&
                          (is_empty || (node.record.is_unhealthy() && has_only_stalled_jobs(state, node, now)));
  if (!is_useless) {
    instance.defective_since.reset();
    instance.defect.reset();
    if (!defect || run_started_on(state, node) != nullptr) on_healthy_node(state, instance, node, now);
    return;
  }
  if (!instance.defective_since) instance.defective_since = now;
  const Time due = *instance.defective_since + (is_empty ? defect->timeout : kStuckTimeout);
  if (now < due) return state.cloud.review_by(due);
  instance.defect = defect->what;
  count_waste(state, instance, {defect->what}, now);
  // The review first asks the machine's agent, which may have output to send.
  if (is_empty && now < due + kLeaveTimeout) return state.cloud.review_by(due + kLeaveTimeout);
  delete_with_jobs(state, instance, node, defect->what, now);
}

std::optional<Time> stranded_from(const State& state, const InstanceState& instance) {
  const Instance& record = instance.record;
  if (record.spared) return instance.stage_since;
  if (record.stage == InstanceStage::deleting && record.made) return instance.stage_since + kStuckTimeout;
  if (record.stage != InstanceStage::joined || state.nodes.at(record.node).connected) return std::nullopt;
  return state.nodes.at(record.node).disconnected_at + state.settings.lost_after;
}

void warn_if_stranded(State& state, InstanceState& instance, Time now) {
  Instance& record = instance.record;
  std::optional<Time> due = stranded_from(state, instance);
  if (!due) return;
  if (record.warned_at) due = std::max(*due, std::min(*record.warned_at, now) + kWarnEvery);
  if (now < *due) return state.cloud.review_by(*due);
  record.warned_at = now;
  state.cloud.changed_instances.insert(record.id);
  state.cloud.review_by(now + kWarnEvery);
  log_instance(state, record, "machine.stranded", *why_stranded(state, instance, now), now);
}

}  // namespace

Duration warm_up_of(const State& state, const Instance& instance) {
  const BackendTraits* traits = traits_of(state, instance);
  return traits == nullptr ? kWarmUp : std::min(kWarmUp, traits->boot_limit);
}

bool outlasts_general_silence(const State& state, const NodeState& node, Time now) {
  const InstanceState* instance = state.cloud.instance_of(node.record.name);
  if (instance == nullptr) return false;
  // After a network partition, the agent needs time to dial again.
  if (!has_been_reachable(state, instance->record.lease.offer, state.settings.lost_after / 2, now)) return false;
  const auto is_silent = [](const auto& entry) { return !entry.second.connected && !entry.second.record.lost; };
  return std::ranges::count_if(state.nodes, is_silent) == 1 ||
         now - node.disconnected_at >= state.settings.lost_after * kSharedSilenceFactor;
}

bool delete_if_expendable(State& state, NodeState& node, bool general_silence, Time now) {
  const std::string name = node.record.name;
  InstanceState* instance = state.cloud.instance_of(name);
  if (instance == nullptr)
    return node.record.hardware.lease.has_value();  // The machine's deletion is under way already.
  // Whoever's fault the silence is, a machine with no job has none to lose, and it costs money.
  if (general_silence && !node.attempts.empty()) return false;
  count_silence(state, *instance, node, now);
  state.cloud.review_by(now);
  if (!has_only_expendable_jobs(state, node, now)) return false;
  const Duration so_far = std::chrono::ceil<std::chrono::seconds>(now - node.disconnected_at);
  const std::string silence = "silent for " + to_text(std::min(so_far, state.settings.lost_after));
  if (!node.attempts.empty() && !std::exchange(node.record.lost, true)) {
    journal_of(state).nodes.insert(name);
    update_schedulability(state, node, now);
    log_event(state, node, "node.lost", silence + "; its jobs are given up once its machine is gone", now);
  }
  delete_with_jobs(state, *instance, node,
                   fmt::format("it was {}{}", silence, node.attempts.empty() ? ", with no job" : ""), now);
  return true;
}

void check_instance(State& state, InstanceState& instance, Time now) {
  if (instance.record.stage == InstanceStage::joined) {
    const NodeState& node = state.nodes.at(instance.record.node);
    if (node.connected) {
      check_connected(state, instance, node, now);
    } else if (node.record.lost && has_only_expendable_jobs(state, node, now)) {
      delete_with_jobs(state, instance, node,
                       node.attempts.empty() ? "it is lost" : "it is lost, and no job there can still finish", now);
    }
  }
  warn_if_stranded(state, instance, now);
}

std::optional<std::string> why_stranded(const State& state, const InstanceState& instance, Time now) {
  const std::optional<Time> from = stranded_from(state, instance);
  if (!from || now < *from) return std::nullopt;
  const Instance& record = instance.record;
  const std::string name = printable(record.node);
  if (record.spared) {
    return fmt::format(
        "{0} at {1} is still paid for, since it was rented after the backup and may have jobs; "
        "`inspan node remove {0}` gives it back",
        name, record.lease.offer.backend);
  }
  if (record.stage == InstanceStage::deleting) {
    return fmt::format("{} may still be paid for, since {} has not confirmed its deletion within {}; look for {} there",
                       name, record.lease.offer.backend, to_text(kStuckTimeout), printable(record.id));
  }
  return fmt::format(
      "{0} is silent and still costs {1} an hour, since {2}; `inspan node remove {0} --force` gives it back", name,
      to_text(record.lease.offer.price),
      state.nodes.at(record.node).record.lost ? "a job without `retry` may be running there"
                                              : "the server itself may be cut off");
}

}  // namespace inspan::control
