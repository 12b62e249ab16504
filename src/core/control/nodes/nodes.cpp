#include "core/control/nodes/nodes.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"
#include "core/control/clocks.h"
#include "core/control/cloud/failed_machines.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/scaling.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/nodes/gpus.h"
#include "core/control/nodes/health.h"
#include "core/control/nodes/leases.h"
#include "core/control/recovery/gang_fence.h"
#include "core/control/restoring.h"
#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

void cancel_silence_timer(State& state, const NodeState& node) {
  state.node_timers.erase({node.lost_at, node.record.name});
}

void disconnect(State& state, NodeState& node, Time now) {
  node.connected = node.asked_to_leave = false;
  node.disconnected_at = now;
  journal_of(state).orders.erase(node.record.name);
  journal_of(state).resets.erase(node.record.name);
  update_schedulability(state, node, now);
  start_silence_timer(state, node, now);
  review_fences_on(state, node, now);
  log_event(state, node, "node.silent", "its agent is not connected; its grants stay booked", now);
}

void apply_report(State& state, NodeState& node, const AttemptReport& report, Time now) {
  const bool ended = report.progress.ending.has_value();
  if (state.is_paused() && !node.attempts.contains(report.key)) {
    node.unknown.insert(report.key);
    if (ended) node.unknown_ended.insert(report.key);
    state.next_run = std::max(state.next_run, std::min(report.key.run, kMaxRunId).next());
    return;
  }
  if (node.attempts.contains(report.key)) {
    Attempt& attempt = *state.live_attempt(report.key);
    on_progress(state, attempt, correct_clock_skew(report.progress, attempt, now), now);
  } else if (ended || report.progress.exit) {
    node.strays.erase(report.key);
    if (std::erase(node.record.left_to_end, report.key) > 0) journal_of(state).nodes.insert(node.record.name);
  } else if (node.strays.insert(report.key).second && !is_left_to_end(node.record, report.key)) {
    queue_order(state, node.record.name, {report.key, DesiredState::kill});
    log_event(state, node, "node.stray", fmt::format("killing attempt {}, which was replaced", to_text(report.key)),
              now);
  }
  if (ended) queue_order(state, node.record.name, {report.key, DesiredState::forget});
}

// Handles a live attempt that its node's hello does not list.
void on_missing(State& state, const NodeState& node, Attempt& attempt, Time now) {
  const bool was_wiped = attempt.incarnation != node.record.incarnation;
  if (!attempt.held && (attempt.progress.started_at || was_wiped)) {
    // The attempt's supervisor may have outlived the data folder, or be on another machine that had the node's name.
    if (was_wiped) delay_next_attempt(state, attempt, node);
    write_off(state, attempt, ExitKind::interrupted, fmt::format("{} no longer has it", node.record.name), now);
  } else if (attempt.want != DesiredState::run) {
    write_off(state, attempt, ExitKind::stopped, "", now);
  } else if (!can_satisfy(node.record.hardware, attempt.grant)) {
    write_off(state, attempt, ExitKind::interrupted,
              fmt::format("{} no longer has what it was granted", node.record.name), now);
  } else if (!attempt.held) {
    queue_order(state, node.record.name, {attempt.key, DesiredState::run});
  }
}

void apply_idle_report(State& state, NodeState& node, std::optional<Duration> idle, bool reclaimed, Time now) {
  if (idle.has_value() != node.idle_since.has_value()) request_fleet_review(state, now);
  node.idle_since = idle ? std::optional(now - *idle) : std::nullopt;
  if (!reclaimed || std::exchange(node.reclaimed, true)) return;
  const std::string reason = fmt::format("interrupted: the cloud is taking {} back", node.record.name);
  log_event(state, node, "node.reclaimed", "its cloud has given notice", now);
  for (const AttemptKey& key : std::set(node.attempts)) {
    if (state.live_attempt(key) != nullptr)
      interrupt(state, state.runs.at(key.run), reason, RetryCause::interruption, now);
  }
}

// The server has already refused hardware that the scheduler's node index could not hold.
void apply_hardware(State& state, NodeState& node, const Hardware& found, Time now) {
  Node& record = node.record;
  const std::optional<Microdollars> price = record.hardware.price;
  const bool allows_unisolated = record.hardware.allows_unisolated || found.allows_unisolated;
  record.hardware = found;
  record.hardware.lease.reset();
  record.hardware.price = price;
  if (InstanceState* instance = state.cloud.instance_of(record.name))
    record.hardware = on_joined(state, *instance, found, now);
  record.hardware.allows_unisolated = allows_unisolated;
  if (record.hardware.pods == PodMode::none) record.other_pods.reset();
  std::ranges::sort(record.hardware.busy_ports);
  state.scheduler.set_node(record.name, record.hardware, record.fleet, now);
  for (const AttemptKey& key : node.attempts) state.scheduler.regrant(key.run, key.job, state.live_attempt(key)->grant);
}

// Handles hardware that changes while the agent is connected, as when the driver comes late or a card is partitioned
// anew.
void on_new_hardware(State& state, NodeState& node, const Hardware& found, Time now) {
  const std::size_t had = node.record.hardware.gpus.size();
  apply_hardware(state, node, found, now);
  journal_of(state).nodes.insert(node.record.name);
  withhold_gpus(state, node, now);
  if (had != found.gpus.size())
    log_event(state, node, "node.changed", "now has " + counted(std::ssize(found.gpus), "GPU"), now);
}

NodeState* connected_node(State& state, const Peer& peer) {
  const auto node = state.nodes.find(peer.node);
  return node != state.nodes.end() && is_connected_on(node->second, peer.link) ? &node->second : nullptr;
}

}  // namespace

bool can_satisfy(const Hardware& hardware, const Grant& grant) {
  const auto present = [&](const DeviceGrant& device) {
    return std::ranges::find(hardware.gpus, device.uuid, &Gpu::uuid) != hardware.gpus.end();
  };
  return grant.cpus <= hardware.cpus && grant.memory <= hardware.memory && std::ranges::all_of(grant.devices, present);
}

void start_silence_timer(State& state, NodeState& node, Time now) {
  cancel_silence_timer(state, node);
  const Node& record = node.record;
  node.silent_since = now;
  node.leases_end = now + wait_for_lease(record.longest_lease.value_or(Duration()));
  node.lost_at = record.lost ? node.leases_end : now + state.settings.lost_after;
  if (!record.lost || record.longest_lease) state.node_timers.emplace(node.lost_at, record.name);
}

void update_schedulability(State& state, const NodeState& node, Time now) {
  using scheduler::Health;
  Health health =
      node.connected && node.strays.empty() && !node.awaits_pod_census() ? Health::ready : Health::not_ready;
  if (state.cloud.awaits_peers(node.record.name)) health = Health::not_ready;
  if (node.record.lost || node.record.draining || node.retiring || node.reclaimed || node.asked_to_leave)
    health = Health::unschedulable;
  if (node.record.is_unhealthy()) health = Health::unschedulable;
  state.scheduler.set_health(node.record.name, health, now);
  state.scheduler.set_faults(node.record.name, faults_of(node.record), now);
}

void update_hardware(State& state, NodeState& node, Time now) {
  journal_of(state).nodes.insert(node.record.name);
  state.scheduler.set_node(node.record.name, node.record.hardware, node.record.fleet, now);
  withhold_gpus(state, node, now);
}

void remove_node(State& state, NodeState& node, const std::string& reason, Time now) {
  const std::string name = node.record.name;
  for (const AttemptKey& key : std::set<AttemptKey>(node.attempts)) {
    if (Attempt* attempt = state.live_attempt(key))
      write_off(state, *attempt, ExitKind::interrupted, fmt::format("node {} is gone: {}", name, reason), now);
  }
  cancel_silence_timer(state, node);
  if (node.connected) journal_of(state).hang_ups.push_back(node.link);
  journal_of(state).orders.erase(name);
  journal_of(state).leaves.erase(name);
  journal_of(state).resets.erase(name);
  journal_of(state).inspections.erase(name);
  journal_of(state).nodes.erase(name);
  journal_of(state).removed_nodes.push_back(name);
  state.scheduler.remove_node(name, now);
  // The next rented machine may have the same name.
  for (GangFailure& failure : state.gang_failures) {
    if (failure.node == name) failure.evidence = GangFailure::Evidence::none;
  }
  state.nodes.erase(name);
}

Result<NodeState*> node_named(State& state, const std::string& name) {
  const auto node = state.nodes.find(name);
  if (node != state.nodes.end()) return &node->second;
  return fail(ErrorKind::not_found, "there is no node '{}'; `inspan status` lists them",
              printable(name.substr(0, 100)));
}

bool all_silent(const State& state) {
  int silent_remotes = 0;
  bool local_connected = false;
  for (const auto& [name, node] : state.nodes) {
    const bool local = node.record.fleet == kLocalFleet;
    if (node.connected && !local) return false;
    local_connected |= node.connected;
    silent_remotes += !local && !node.record.lost ? 1 : 0;
  }
  return !local_connected || silent_remotes > 1;
}

void restore_node(State& state, Node record, Time now) {
  NodeState& node = state.nodes[record.name];
  node.record = std::move(record);
  node.disconnected_at = now;
  node.retiring = node.record.spent;
  // A server may have announced its stop since the backup was made.
  if (std::optional<Duration>& longest = node.record.longest_lease; longest && state.is_paused()) {
    longest = std::max(*longest, state.settings.lease_over_restart);
    journal_of(state).nodes.insert(node.record.name);
  }
  state.scheduler.set_node(node.record.name, node.record.hardware, node.record.fleet, now);
  withhold_gpus(state, node, now);
  update_schedulability(state, node, now);
  // Time that the server was down does not count as silence.
  start_silence_timer(state, node, now);
}

void on_hello(State& state, const Peer& peer, const Hello& hello, Time now, const std::set<RunId>& never_stored) {
  const auto known = state.nodes.find(peer.node);
  const bool is_new = known == state.nodes.end();
  if (!is_new && peer.link <= known->second.link) {
    if (peer.link < known->second.link) journal_of(state).hang_ups.push_back(peer.link);
    return;
  }
  InstanceState* instance = state.cloud.instance_of(peer.node);
  // A machine that has been given back may still manage to connect.
  if (instance == nullptr ? state.cloud.fleets.contains(peer.fleet) : instance->record.fleet != peer.fleet)
    return journal_of(state).hang_ups.push_back(peer.link);
  // The first agent to get through after a general silence gives the others their full time to follow.
  if (all_silent(state)) {
    for (auto& [name, other] : state.nodes) {
      if (other.connected) continue;
      start_silence_timer(state, other, now);
      review_fences_on(state, other, now);
    }
  }
  NodeState& node = state.nodes[peer.node];
  if (node.connected) {
    journal_of(state).hang_ups.push_back(node.link);
    start_silence_timer(state, node, now);  // The older link has renewed leases until now.
  }
  journal_of(state).orders.erase(peer.node);
  journal_of(state).resets.erase(peer.node);
  cancel_silence_timer(state, node);

  const Node before = node.record;
  std::tie(node.record.name, node.record.fleet) = std::tie(peer.node, peer.fleet);
  node.record.incarnation = hello.incarnation;
  node.record.lost = false;
  node.record.agent_version = hello.version;
  node.record.supports_recovery = hello.supports_recovery;
  apply_hardware(state, node, hello.hardware, now);
  const Node& record = node.record;
  if (record != before) journal_of(state).nodes.insert(peer.node);
  node.link = peer.link;
  node.connected = true;
  node.reports_seen = node.orders_sent = 0;
  node.strays.clear();
  node.unknown.clear();
  node.unknown_ended.clear();
  node.asked_to_leave = false;
  journal_of(state).signals.connected_nodes.insert(peer.node);
  log_event(state, node, is_new ? "node.joined" : "node.connected",
            fmt::format("{} with {} cores, {} and {}", is_new ? "joined" : "connected", to_text(record.hardware.cpus),
                        to_text(record.hardware.memory), counted(std::ssize(record.hardware.gpus), "GPU")),
            now);

  on_health_hello(state, node, hello.health, now);
  note_leases(state, node, hello);
  note_unrecorded(state, node, hello, never_stored, now);
  on_conditions(state, node, hello.gpus, hello.attempts, now);
  on_reset_progress(state, node, hello.reset, now);
  std::set<AttemptKey> missing = node.attempts;
  for (const AttemptReport& report : hello.attempts) {
    missing.erase(report.key);
    apply_report(state, node, report, now);
    if (!node.attempts.contains(report.key)) continue;
    if (const Attempt& attempt = *state.live_attempt(report.key); attempt.want != DesiredState::run)
      queue_order(state, peer.node, {report.key, attempt.want, attempt.stop_cause});
  }
  node.missing = state.is_paused() ? std::exchange(missing, {}) : std::set<AttemptKey>();
  for (const AttemptKey& key : missing) {
    if (Attempt* attempt = state.live_attempt(key)) on_missing(state, node, *attempt, now);
  }
  apply_idle_report(state, node, hello.idle, hello.reclaimed, now);
  review_fences_on(state, node, now);
  update_schedulability(state, node, now);
}

void on_report(State& state, const Peer& peer, const Report& report, Time now) {
  NodeState* node = connected_node(state, peer);
  if (node != nullptr && report.sequence <= node->reports_seen) return;
  if (node == nullptr || report.sequence != node->reports_seen + 1) {
    journal_of(state).hang_ups.push_back(peer.link);
    if (node != nullptr) disconnect(state, *node, now);
    return;
  }
  node->reports_seen = report.sequence;
  if (report.hardware) on_new_hardware(state, *node, *report.hardware, now);
  on_health_report(state, *node, report, now);
  if (report.gpus) on_conditions(state, *node, *report.gpus, report.attempts, now);
  if (report.reset) on_reset_progress(state, *node, report.reset, now);
  for (const AttemptReport& attempt : report.attempts) apply_report(state, *node, attempt, now);
  apply_idle_report(state, *node, report.idle, report.reclaimed, now);
  if (report.leaves) on_leave_answer(state, *node, *report.leaves, now);
  if (state.nodes.contains(peer.node)) update_schedulability(state, *node, now);
}

void on_link_revoked(State& state, LinkId link) {
  journal_of(state).hang_ups.push_back(link);
}

void on_link_lost(State& state, const Peer& peer, Time now) {
  if (NodeState* node = connected_node(state, peer)) disconnect(state, *node, now);
}

// After the hang-up each node says hello again, and is reconciled as after any break.
Result<> on_resume(State& state, const std::string& user, Time now, UnrecordedPolicy unrecorded) {
  if (!state.is_paused()) return fail(ErrorKind::conflict, "the cluster is not paused");
  state.settings.restored_from.reset();
  if (unrecorded == UnrecordedPolicy::keep) keep_unrecorded(state, now);
  for (auto& [id, instance] : state.cloud.instances) {
    if (unrecorded == UnrecordedPolicy::kill && instance.record.spared)
      release_instance(state, instance, "it was rented after the backup", now);
  }
  for (auto& [name, node] : state.nodes) {
    if (node.connected) journal_of(state).hang_ups.push_back(node.link);
    node.connected ? disconnect(state, node, now) : start_silence_timer(state, node, now);
  }
  for (const auto& [backend, backend_info] : state.cloud.market.backend_infos()) {
    state.cloud.reconciliations[backend].is_urgent = true;
    state.cloud.reconciliations[backend].follows_restore = unrecorded == UnrecordedPolicy::keep;
  }
  if (!state.cloud.is_unused()) state.cloud.review_by(now);
  journal_of(state).events.push_back(
      {.time = now, .kind = "cluster.resumed", .actor = user, .message = "resumed after a restore"});
  return {};
}

Result<> on_drain(State& state, const std::string& node, bool draining, const std::string& user, Time now) {
  INSPAN_TRY(found, node_named(state, node));
  if (!draining && !found->record.draining) INSPAN_CHECK(check_not_resetting(*found));
  if (std::exchange(found->record.draining, draining) == draining) return {};
  journal_of(state).nodes.insert(node);
  update_schedulability(state, *found, now);
  log_event(state, *found, draining ? "node.draining" : "node.resumed",
            draining ? "takes no new work" : "takes work again", now, user);
  return {};
}

Result<> on_price(State& state, const std::string& node, std::optional<Microdollars> price, const std::string& user,
                  Time now) {
  INSPAN_TRY(found, node_named(state, node));
  Hardware& hardware = found->record.hardware;
  if (hardware.lease) return fail(ErrorKind::conflict, "{} is rented, and has the price that it was rented at", node);
  hardware.price = price;
  update_hardware(state, *found, now);
  for (const AttemptKey& key : found->attempts) {
    Attempt& attempt = *state.live_attempt(key);
    Grant& grant = attempt.grant;
    grant.price.reset();
    if (price) grant.price = prorated_price(hardware, grant.gpus(), grant.cpus, grant.memory);
    mark_changed(state, state.runs.at(key.run), attempt);
  }
  log_event(state, *found, "node.priced", price ? fmt::format("costs {} an hour", to_text(*price)) : "has no price",
            now, user);
  return {};
}

Result<> on_remove_node(State& state, const std::string& node, bool force, const std::string& user, Time now) {
  InstanceState* instance = state.cloud.instance_of(node);
  if (const auto own = state.cloud.instances.find(node);
      own != state.cloud.instances.end() && own->second.record.spared)
    instance = &own->second;
  const std::string reason = "it was removed by " + user;
  if (instance != nullptr && !state.nodes.contains(node)) {
    release_instance(state, *instance, reason, now);
    return {};
  }
  INSPAN_TRY(found, node_named(state, node));
  if (!found->attempts.empty() && (found->connected || !force)) {
    return fail(ErrorKind::conflict, "{} has {}, such as {}; {}", node, counted(std::ssize(found->attempts), "job"),
                state.runs.at(found->attempts.begin()->run).submission->name,
                found->connected ? "drain it and wait, or stop them"
                                 : "it is silent, and --force gives them up though they may be running");
  }
  log_event(state, *found, "node.removed", "removed", now, user);
  for (const AttemptKey& key : found->attempts) delay_next_attempt(state, *state.live_attempt(key), *found);
  instance != nullptr ? release_instance(state, *instance, reason, now) : remove_node(state, *found, reason, now);
  return {};
}

void on_node_timer(State& state, const std::string& name, bool general_silence, Time now) {
  NodeState& node = state.nodes.at(name);
  general_silence = general_silence && !outlasts_general_silence(state, node, now);
  if (delete_if_expendable(state, node, general_silence, now)) return;
  if (general_silence) {
    start_silence_timer(state, node, now);
    return;
  }
  journal_of(state).nodes.insert(name);
  if (!std::exchange(node.record.lost, true)) {
    update_schedulability(state, node, now);
    log_event(state, node, "node.lost", "silent for " + to_text(state.settings.lost_after), now);
  }
  // Leases outlast `lost_after` if a server extended them before it stopped, or had a longer `lost_after`.
  if (now < node.leases_end) {
    node.lost_at = node.leases_end;
    state.node_timers.emplace(node.lost_at, name);
  } else {
    node.record.longest_lease.reset();
  }
  review_fences_on(state, node, now);
  for (const AttemptKey& key : std::set<AttemptKey>(node.attempts)) {
    Attempt* attempt = state.live_attempt(key);
    if (attempt != nullptr && may_write_off(state.runs.at(key.run), *attempt, node))
      write_off(state, *attempt, ExitKind::interrupted, fmt::format("node {} was lost", name), now);
  }
}

}  // namespace inspan::control
