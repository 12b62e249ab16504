// Restores the state from the store, and ends each step of the control loop.
#include "core/control/control.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/control/clocks.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/reconciliation.h"
#include "core/control/cloud/scaling.h"
#include "core/control/decisions.h"
#include "core/control/journal.h"
#include "core/control/nodes/health.h"
#include "core/control/nodes/nodes.h"
#include "core/control/recovery/gang_fence.h"
#include "core/control/recovery/hangs.h"
#include "core/control/recovery/healing.h"
#include "core/control/recovery/snapshots.h"
#include "core/control/restoring.h"
#include "core/control/runs/backlog.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

// Thousands of one user's schedules can be due at once. The rest fire in the next steps, between other work.
constexpr std::size_t kRunTimersPerStep = 256;

template <class Key, class Fire>
void fire_due(std::set<std::pair<Time, Key>>& timers, Time now, Fire fire, std::size_t most = SIZE_MAX) {
  for (; most > 0 && !timers.empty() && timers.begin()->first <= now; --most) {
    const auto timer = timers.extract(timers.begin());
    fire(timer.value().second);
  }
}

template <class Record, class Kept, class Part>
void take_updates(std::set<std::string>& keys, const std::map<std::string, Kept>& kept, Part part,
                  Updates<Record>& updates) {
  for (const std::string& key : std::exchange(keys, {})) {
    const auto found = kept.find(key);
    updates[key] = found == kept.end() ? std::nullopt : std::optional(std::invoke(part, found->second));
  }
}

void update_holds(State& state, Time now) {
  for (const RunId id : journal_of(state).runs) update_hold(state, state.runs.at(id), now);
}

void on_recovery_timer(State& state, RunId id, Time now) {
  const auto run = state.runs.find(id);
  if (run == state.runs.end()) return;
  review_hang(state, run->second, now);
  review_fences(state, run->second, now);
  update_hold(state, run->second, now);
}

void run_scheduler(State& state, Time now) {
  propagate_finished_runs(state, now);
  update_holds(state, now);
  while (std::optional<scheduler::Decision> decision = state.scheduler.next(now)) {
    const RunId id = decision->run;
    apply_decision(state, std::move(*decision), now);
    update_hold(state, state.runs.at(id), now);
    propagate_finished_runs(state, now);
  }
}

void fire_timers_and_schedule(State& state, Time now) {
  std::optional<bool> general_silence;
  fire_due(state.node_timers, now, [&](const std::string& node) {
    if (!general_silence) general_silence = all_silent(state);
    on_node_timer(state, node, *general_silence, now);
  });
  fire_due(state.recovery_timers, now, [&](RunId run) { on_recovery_timer(state, run, now); });
  fire_due(state.trial_timers, now, [&](const std::string& node) { on_trial_timer(state, node, now); });
  // Finished runs are propagated before the timers too, or a schedule would skip a firing for a run that has just
  // ended.
  propagate_finished_runs(state, now);
  fire_due(state.run_timers, now, [&](RunId run) { on_run_timer(state, run, now); }, kRunTimersPerStep);
  run_scheduler(state, now);
  if (state.cloud.review_at && *state.cloud.review_at <= now) {
    review_fleets(state, now);
    run_scheduler(state, now);
  }
}

void restore_cloud(State& state, StoredState& stored, Time now) {
  Cloud& cloud = state.cloud;
  for (const auto& [name, backend_info] : state.settings.backend_infos) cloud.market.set_backend(name, backend_info);
  for (FleetRecord& fleet : stored.fleets) {
    if (!fleet.deleted) cloud.market.set_fleet(fleet.spec);
    cloud.fleets[fleet.spec.name] = fleet;
    for (const WastedInstance& waste : fleet.wasted) {
      if (waste.user.empty()) cloud.market.distrust(waste.offer, waste.at);
    }
  }
  for (Instance& instance : stored.instances) {
    if (clamp_future_times(instance, now)) cloud.changed_instances.insert(instance.id);
    restore_instance(state, std::move(instance), now);
  }
  for (const VolumeRecord& volume : stored.volumes) cloud.volumes[volume.key()] = {volume, {.failures = 1}};
  if (!cloud.is_unused()) cloud.review_by(now);
}

void mark_run_changed(State& state, Run& run) {
  mark_changed(state, run);
  for (const Attempt& attempt : run.jobs) {
    if (attempt.live()) mark_changed(state, run, attempt);
  }
}

Changes take_changes(State& state, PendingChanges& pending) {
  Changes changes;
  for (const RunId id : pending.new_runs) changes.submissions.push_back(state.runs.at(id).submission);
  for (const RunId id : pending.runs) {
    Run& run = state.runs.at(id);
    update_backlog(state, run);
    changes.runs.emplace_back(id, run.state);
    if (!is_final(run.state.status)) continue;
    if (state.is_paused()) on_finished_while_paused(state, id);
    forget_run(state, id);
  }
  for (auto& [key, attempt] : pending.attempts) changes.attempts.push_back(std::move(attempt));
  for (const std::string& name : pending.nodes) changes.nodes.push_back(state.nodes.at(name).record);
  changes.update_keys = std::move(pending.update_keys);
  changes.events = std::move(pending.events);
  changes.removed_nodes = std::move(pending.removed_nodes);
  changes.projects = state.scheduler.take_changed_projects();
  changes.uses = state.scheduler.take_changed_usage();
  Cloud& cloud = state.cloud;
  take_updates(cloud.changed_fleets, cloud.fleets, std::identity(), changes.fleets);
  take_updates(cloud.changed_instances, cloud.instances, &InstanceState::record, changes.instances);
  take_updates(cloud.changed_volumes, cloud.volumes, &VolumeState::record, changes.volumes);
  changes.revoked_nodes = std::exchange(cloud.revoked_nodes, {});
  return changes;
}

}  // namespace

State restore(StoredState stored, const Settings& settings, Time now) {
  State state{.settings = settings, .next_run = stored.next_run};
  restore_cloud(state, stored, now);
  for (Node& node : stored.nodes) restore_node(state, std::move(node), now);
  for (const ProjectRecord& project : stored.projects) state.scheduler.restore_project(project);
  for (Run& run : stored.live_runs) {
    const RunId id = run.id();
    const bool clamped = clamp_future_times(run, settings, now);
    restore_run(state, std::move(run), now);
    update_hold(state, state.runs.at(id), now);
    if (clamped) mark_run_changed(state, state.runs.at(id));
  }
  for (RecentUse& use : stored.uses) {
    use.at = std::min(use.at, now);
    state.scheduler.restore_usage(use);
  }
  state.scheduler.take_changed_usage();
  return state;
}

StepResult finish_step(State& state, Time now) {
  state.is_paused() ? propagate_finished_runs(state, now) : fire_timers_and_schedule(state, now);
  if (state.is_paused()) update_holds(state, now);
  // A paused cluster still lists its machines. Listings change nothing at a backend, and show what a restored store
  // does not know.
  if (state.is_paused() && std::exchange(state.cloud.review_at, std::nullopt)) state.cloud.reconcile_at = now;
  if (state.cloud.reconcile_at && *state.cloud.reconcile_at <= now) request_listings(state, now);
  if (!journal_of(state).runs.empty() || !journal_of(state).nodes.empty() || !journal_of(state).events.empty())
    request_fleet_review(state, now);

  PendingChanges pending = std::exchange(journal_of(state), {});
  keep_needed_snapshots(state, pending.signals.dropped_snapshots);
  StepResult result{.changes = take_changes(state, pending),
                    .hang_ups = std::move(pending.hang_ups),
                    .backend_calls = std::exchange(state.cloud.backend_calls, {}),
                    .signals = std::move(pending.signals)};
  result.changes.at = now;
  for (const auto& [name, idle] : pending.leaves) pending.orders[name];
  for (const auto& [name, reset] : pending.resets) pending.orders[name];
  list_health_orders(state, pending);
  for (auto& [name, orders] : pending.orders) {
    NodeState& node = state.nodes.at(name);
    Dispatch& dispatch = result.dispatches.emplace_back(Dispatch{node.link, {++node.orders_sent, std::move(orders)}});
    if (pending.leaves.contains(name)) dispatch.orders.leave = pending.leaves.at(name);
    if (pending.resets.contains(name)) dispatch.orders.reset = pending.resets.at(name);
    add_health_orders(pending, node.record, dispatch.orders);
  }
  return result;
}

std::optional<Time> next_timer(const State& state) {
  if (state.is_paused()) return state.cloud.review_at ? state.cloud.review_at : state.cloud.reconcile_at;
  std::optional<Time> next = state.scheduler.review_at();
  if (!state.run_timers.empty()) next = std::min(next.value_or(Time::max()), state.run_timers.begin()->first);
  if (!state.node_timers.empty()) next = std::min(next.value_or(Time::max()), state.node_timers.begin()->first);
  if (!state.trial_timers.empty()) next = std::min(next.value_or(Time::max()), state.trial_timers.begin()->first);
  if (!state.recovery_timers.empty()) next = std::min(next.value_or(Time::max()), state.recovery_timers.begin()->first);
  for (const std::optional<Time>& due : {state.cloud.review_at, state.cloud.reconcile_at})
    if (due) next = std::min(next.value_or(Time::max()), *due);
  return next;
}

}  // namespace inspan::control
