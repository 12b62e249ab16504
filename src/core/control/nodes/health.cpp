#include "core/control/nodes/health.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/control/journal.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/purge.h"

namespace inspan::control {
namespace {

constexpr int kFailuresForQuarantine = 3;
constexpr std::size_t kUsersForQuarantine = 2;
constexpr Duration kFirstTrialAfter = std::chrono::seconds(5);
constexpr Duration kMaxTrialInterval = std::chrono::minutes(5);
constexpr Duration kSuspicionLength = std::chrono::hours(1);

// Stores the node's faults, tells the scheduler, and logs whatever differs from `before`.
void on_faults_changed(State& state, NodeState& node, const scheduler::Faults& before, Time now) {
  const scheduler::Faults after = faults_of(node.record);
  std::optional<Time>& since = node.record.unhealthy_since;
  since = after.of_node.empty() ? std::nullopt : std::optional(since.value_or(now));
  journal_of(state).nodes.insert(node.record.name);
  update_schedulability(state, node, now);
  if (!after.of_node.empty()) {
    if (before.of_node.empty()) log_event(state, node, "node.unhealthy", "takes no work: " + after.of_node, now);
  } else if (!after.of_containers.empty()) {
    if (!before.of_node.empty() || before.of_containers.empty())
      log_event(state, node, "node.unhealthy", "takes no container jobs: " + after.of_containers, now);
  } else if (before != after) {
    log_event(state, node, "node.healthy", before.of_node.empty() ? "takes container jobs again" : "takes work again",
              now);
  }
}

void apply_health(State& state, NodeState& node, const NodeHealth& health, Time now) {
  node.disks = health.disks;
  // Whatever an agent says, sums and differences of these figures must not overflow.
  constexpr std::int64_t kMaxFigure = std::int64_t{1} << 60;
  for (NodeDisk& disk : node.disks) {
    for (Bytes* size : {&disk.total_bytes, &disk.free_bytes}) *size = std::clamp(*size, Bytes{}, Bytes{kMaxFigure});
    for (auto* count : {&disk.total_inodes, &disk.free_inodes}) {
      if (*count) *count = std::clamp<std::int64_t>(**count, 0, kMaxFigure);
    }
  }
  if (node.record.faults == health.faults) return;
  const scheduler::Faults before = faults_of(node.record);
  node.record.faults = health.faults;
  on_faults_changed(state, node, before, now);
}

void cancel_trial(State& state, NodeState& node) {
  if (const auto due = std::exchange(node.starts.trial_at, std::nullopt))
    state.trial_timers.erase({*due, node.record.name});
  node.starts.awaited_trial = 0;
}

// The wait before a trial backs off exponentially, so a node that passes trials and fails jobs gets few jobs.
void schedule_trial(State& state, NodeState& node, Time now) {
  cancel_trial(state, node);
  node.starts.trial_at = now + std::min(kFirstTrialAfter * (1 << std::min(node.starts.trials, 10)), kMaxTrialInterval);
  state.trial_timers.emplace(*node.starts.trial_at, node.record.name);
}

void set_quarantine(State& state, NodeState& node, std::optional<std::string> cause, Time now) {
  const scheduler::Faults before = faults_of(node.record);
  node.starts.failures = 0;
  node.starts.users.clear();
  if (!cause) node.record.suspected_until.reset();
  cause ? schedule_trial(state, node, now) : cancel_trial(state, node);
  if (node.record.quarantine == cause) return;
  node.record.quarantine = std::move(cause);
  on_faults_changed(state, node, before, now);
}

}  // namespace

void quarantine_suspect(State& state, NodeState& node, bool can_be_spared, Time now) {
  node.record.suspected_until = can_be_spared ? now + kSuspicionLength : now;
  std::string cause = "several users' gangs have failed first on it, so it is tested";
  if (can_be_spared) cause += ", and set aside for " + to_text(kSuspicionLength);
  set_quarantine(state, node, std::move(cause), now);
}

void on_health_hello(State& state, NodeState& node, const std::optional<NodeHealth>& health, Time now) {
  node.reports_health = health.has_value();
  apply_health(state, node, health.value_or(NodeHealth()), now);
  if (node.record.quarantine) schedule_trial(state, node, now);
  send_purges(state, node);
}

void on_health_report(State& state, NodeState& node, const Report& report, Time now) {
  if (report.health) apply_health(state, node, *report.health, now);
  if (report.trial && node.starts.awaited_trial != 0 && report.trial->id == node.starts.awaited_trial) {
    const std::optional<std::string>& failure = report.trial->failure;
    if (const std::optional<Time> until = node.record.suspected_until; !failure && until > now) {
      cancel_trial(state, node);
      state.trial_timers.emplace(node.starts.trial_at.emplace(std::min(*until, now + kSuspicionLength)),
                                 node.record.name);
    } else {
      set_quarantine(state, node, failure ? std::optional(printable(*failure)) : std::nullopt, now);
    }
  }
  on_purged(state, node, report.purged);
  on_folders_removed(state, node, report.removals, now);
}

scheduler::Faults faults_of(const Node& node) {
  return {node.why_unhealthy().value_or(""), node.why_no_containers().value_or("")};
}

void count_failed_start(State& state, NodeState& node, const std::string& user, Time now) {
  StartFailures& starts = node.starts;
  starts.failures = std::min(starts.failures + 1, kFailuresForQuarantine);
  if (starts.users.size() < kUsersForQuarantine) starts.users.insert(user);
  // The failures of one user's jobs prove nothing by themselves, however many there are.
  if (starts.users.size() == kUsersForQuarantine) confirm_failed_start(state, node, now);
}

// The cause is shown to everybody, so it quotes none of the jobs' own messages.
void confirm_failed_start(State& state, NodeState& node, Time now) {
  if (node.starts.failures < kFailuresForQuarantine || node.record.quarantine) return;
  set_quarantine(state, node, fmt::format("it has failed to start {} jobs in a row", kFailuresForQuarantine), now);
}

void on_trial_timer(State& state, const std::string& node, Time now) {
  const auto found = state.nodes.find(node);
  if (found == state.nodes.end() || !std::exchange(found->second.starts.trial_at, std::nullopt)) return;
  NodeState& own = found->second;
  // The node's next hello schedules another trial.
  if (!own.connected) return;
  ++own.starts.trials;
  // An older agent knows no trials, so the jobs that it gets next serve as one.
  if (!own.reports_health) return set_quarantine(state, own, std::nullopt, now);
  journal_of(state).trials[node] = own.starts.awaited_trial = own.starts.trials;
}

void list_health_orders(const State& state, PendingChanges& pending) {
  const auto list = [&](const std::string& name) {
    if (const auto node = state.nodes.find(name); node != state.nodes.end() && node->second.connected)
      pending.orders[name];
  };
  for (const auto& [name, id] : pending.trials) list(name);
  for (const auto& [name, runs] : pending.purges) list(name);
  for (const auto& [name, keys] : pending.inspections) list(name);
}

void add_health_orders(const PendingChanges& pending, const Node& record, Orders& orders) {
  const std::string& node = record.name;
  if (const auto trial = pending.trials.find(node); trial != pending.trials.end()) orders.trial = trial->second;
  if (const auto purge = pending.purges.find(node); purge != pending.purges.end()) orders.purge = purge->second;
  if (const auto keys = pending.inspections.find(node); keys != pending.inspections.end())
    orders.inspect = keys->second;
  orders.is_thorough = orders.trial && record.suspected_until;
}

Result<> on_resume_unhealthy(State& state, const std::string& node, Time now) {
  INSPAN_TRY(found, node_named(state, node));
  const Node& record = found->record;
  const auto fault = std::ranges::find(record.faults, false, &NodeFault::containers_only);
  if (fault != record.faults.end() && !record.draining) {
    return fail(ErrorKind::conflict, "{} is unhealthy: {}; it returns by itself once that is mended", node,
                printable(fault->cause));
  }
  if (record.quarantine) set_quarantine(state, *found, std::nullopt, now);
  return {};
}

Result<> on_allow_unisolated(State& state, const std::string& node, bool allowed, const std::string& user, Time now) {
  INSPAN_TRY(found, node_named(state, node));
  if (std::exchange(found->record.hardware.allows_unisolated, allowed) == allowed) return {};
  update_hardware(state, *found, now);
  log_event(state, *found, "node.changed",
            allowed ? "takes ordinary users' jobs even where it cannot isolate their GPUs"
                    : "takes ordinary users' jobs only where it can isolate their GPUs",
            now, user);
  return {};
}

}  // namespace inspan::control
