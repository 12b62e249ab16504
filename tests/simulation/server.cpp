// The shell around the core: it ends steps, commits them and runs their effects. In between it crashes, or is paused
// while a standby takes over.
#include <algorithm>

#include "core/control/restoring.h"
#include "simulation/actions.h"
#include "simulation/checkers.h"
#include "simulation/coverage.h"

namespace inspan::simulation {
namespace {

bool step_is_due(const World& world) {
  if (!world.server) return false;
  return world.server->mid_step || control::next_timer(world.server->state).value_or(Time::max()) <= world.now;
}

void restore(World& world, LinkId last_link) {
  control::Settings settings = world.settings;
  settings.restored_from = world.store.restored_from;
  world.server = Server{control::restore(world.store.snapshot(), settings, world.now), world.store.leader, last_link};
  for (const auto& [name, node] : world.store.nodes) world.history.last_heard[name] = world.now;
}

void drop_state(World& world) {
  world.server.reset();
  for (Link& link : world.links) link.server_end_open = false;
}

void write_down(World& world, const Changes& changes) {
  const std::set<std::string> removed_by_force = std::exchange(world.server->removed_by_force, {});
  world.store.commit(changes, removed_by_force);
  world.store.restored_from = world.server->state.settings.restored_from;
  if (!changes.empty()) world.history.changed_at = world.now;
  for (const Attempt& attempt : changes.attempts) {
    if (!attempt.live() && removed_by_force.contains(attempt.node)) world.history.removed_by_force.insert(attempt.key);
  }
  for (const auto& [node, draining] : std::exchange(world.server->drains, {})) {
    world.history.draining.erase(node);
    if (draining) world.history.draining.insert(node);
  }
  std::erase_if(world.history.draining, [&](const std::string& node) { return !world.store.nodes.contains(node); });
  for (const RunId id : world.store.just_changed) {
    const Run& run = world.store.runs.at(id);
    world.history.last_committed[id] = world.now;
    if (run.state.claim) world.history.claimed.insert(id);
    // A replica that had no requests to finish may be stopped as soon as it is let go.
    if (!run.state.replica || run.state.replica->fate == ReplicaPhase::serves || run.jobs.empty()) continue;
    const auto before = world.store.before.find(id);
    if (before == world.store.before.end() || !before->second.state.replica->ready)
      world.history.doomed.emplace(id, run.jobs.front().key.number);
  }
}

// Only a job that a peer has really missed is cause to stop its gang.
void doom_if_cut_off(World& world, const Event& event) {
  const int job = std::stoi(event.message.substr(std::string_view("job ").size()));
  const AttemptKey& key = world.store.runs.at(*event.run_id).jobs.at(job).key;
  INSPAN_PROMISE(world.history.unreachable.contains(key), "{} is interrupted, though its peers reach it", to_text(key));
  world.history.doomed.emplace(key.run, key.number);
}

control::StepResult commit(World& world) {
  control::StepResult outcome = control::finish_step(world.server->state, world.now);
  world.server->mid_step = false;
  for (const Event& event : outcome.changes.events) {
    world.note(fmt::format("  {} {}: {}", event.kind, event.node.value_or(to_text(event.run_id.value_or(RunId()))),
                           event.message));
    if (event.kind == "run.stopping" && event.message.ends_with("nor its peers can reach the node"))
      doom_if_cut_off(world, event);
    if (event.kind != "run.evicted") continue;
    // It may have been submitted or placed in this very step.
    const auto submitted =
        std::ranges::find(outcome.changes.submissions, *event.run_id, [](const auto& each) { return each->id; });
    const bool is_new = submitted != outcome.changes.submissions.end();
    INSPAN_PROMISE((is_new ? (*submitted)->spec : world.store.runs.at(*event.run_id).spec()).preemptible == true,
                   "run {} is evicted without having agreed", *event.run_id);
    const int number = is_new || world.store.runs.at(*event.run_id).jobs.empty()
                           ? 0
                           : world.store.runs.at(*event.run_id).jobs.front().key.number;
    world.history.doomed.emplace(*event.run_id, number);
    for (const Attempt& attempt : outcome.changes.attempts) {
      if (attempt.key.run == event.run_id && attempt.want != DesiredState::run)
        world.history.doomed.emplace(attempt.key.run, attempt.key.number);
    }
  }
  check_before_commit(world, outcome.changes);
  check_fences(world, outcome.changes);
  write_down(world, outcome.changes);
  check_placements(world);
  check_sequences(world);
  check_services(world);
  check_health(world);
  check_recovery(world, outcome.signals);
  note_recovery(world);
  check_rentals(world);
  check_backend_calls(world, outcome.backend_calls);
  check_after_commit(world);
  count_features(world, outcome.changes);
  return outcome;
}

void dispatch(World& world, const control::Dispatch& sent) {
  for (Link& link : world.links) {
    if (!link.server_end_open || link.peer.link != sent.link) continue;
    link.to_agent.push_back(sent.orders);
    link.lease.orders_sent = sent.orders.sequence;
  }
}

void hang_up(World& world, LinkId id) {
  for (Link& link : world.links) {
    if (link.server_end_open && link.peer.link == id) world.close_server_end(link);
  }
}

void answer(World& world) {
  for (const auto& [key, id] : std::exchange(world.server->answers, {})) {
    if (!world.calm && world.random.one_in(8)) continue;  // the answer is lost
    world.unanswered.erase(key);
    if (id && world.history.acknowledged.emplace(key, *id).first->second != *id) {
      violated(fmt::format("key {} was answered with two runs", key));
    }
  }
  for (const RunId id : std::exchange(world.server->stops, {})) world.history.stops_confirmed.insert(id);
}

void carry_out(World& world, const control::StepResult& outcome) {
  for (const control::Dispatch& each : outcome.dispatches) dispatch(world, each);
  for (const LinkId link : outcome.hang_ups) hang_up(world, link);
  for (const BackendCall& backend_call : outcome.backend_calls)
    world.calls.push_back({backend_call, world.server->leader});
  offer_leases(world);
  answer(world);
}

bool end_step(World& world) {
  if (!step_is_due(world)) return false;
  if (world.server->leader != world.store.leader) {
    world.note("the store refuses the commit, and the server steps down");
    world.count("replaced leader refused by the store");
    control::finish_step(world.server->state, world.now);
    drop_state(world);
    return true;
  }
  world.note("server commits");
  carry_out(world, commit(world));
  for (const Link& link : world.links) {
    if (link.server_end_open && link.greeted) world.history.last_heard[link.peer.node] = world.now;
  }
  return true;
}

bool read_letter(World& world) {
  const Letter* chosen = world.server ? world.random.pick(world.letters) : nullptr;
  if (chosen == nullptr) return false;
  world.note("server reads " + chosen->text);
  chosen->deliver(world);
  world.letters.remove_if([&](const Letter& each) { return &each == chosen; });
  return true;
}

bool take_lead(World& world) {
  if (world.server) return false;
  world.note(world.paused ? "a standby takes the lead" : "server starts");
  ++world.store.leader;
  if (!world.paused && world.random.one_in(3))
    world.settings.lost_after = std::chrono::seconds(world.random.one_of({20, 60, 60, 150}));
  world.letters.clear();
  restore(world, LinkId());
  return true;
}

// Whichever is in `server` runs, and its links with it.
void swap_servers(World& world) {
  std::swap(world.server, world.paused);
  for (Link& link : world.links) std::swap(link.server_end_open, link.frozen);
}

// A store that stalls comes to the same.
bool pause_server(World& world) {
  if (!world.server || world.paused) return false;
  world.note("server is paused");
  swap_servers(world);
  return true;
}

bool pause_after_commit(World& world) {
  if (!step_is_due(world) || world.paused) return false;
  world.note("server commits, and is paused before its effects");
  world.server->unsent = commit(world);
  swap_servers(world);
  return true;
}

// One that has been replaced carries on as the leader until its next commit.
bool wake_server(World& world) {
  if (!world.paused) return false;
  const bool is_replaced = world.paused->leader != world.store.leader;
  world.note(is_replaced ? "a leader that has been replaced wakes" : "server wakes");
  swap_servers(world);
  if (const auto unsent = std::exchange(world.server->unsent, std::nullopt)) {
    if (is_replaced && !unsent->dispatches.empty()) world.count("replaced leader sends late orders");
    carry_out(world, *unsent);
  }
  if (!is_replaced) return true;
  connect(world);
  deliver_to_server(world);
  world.server->mid_step = true;
  end_step(world);
  swap_servers(world);
  return true;
}

// From a backup that has every commit.
bool restore_backup(World& world) {
  if (world.paused) return false;
  world.note("an administrator stops the server and restores the store");
  drop_state(world);
  world.store.restored_from = world.now;
  return true;
}

bool resume_cluster(World& world) {
  if (!world.server || !world.server->state.is_paused()) return false;
  world.note("an administrator resumes the cluster");
  std::ignore = control::on_resume(world.engine(), "root", world.now);
  return true;
}

bool crash_server(World& world) {
  if (!world.server) return false;
  world.note("server crashes");
  drop_state(world);
  return true;
}

bool stop_server(World& world) {
  if (!world.is_between_steps() || world.server->leader != world.store.leader) return false;
  world.note("server announces its stop, and stops");
  control::on_stopping(world.engine());
  carry_out(world, commit(world));
  drop_state(world);
  return true;
}

bool crash_after_commit(World& world) {
  if (!step_is_due(world)) return false;
  world.note("server commits, runs some effects and crashes");
  const control::StepResult outcome = commit(world);
  for (const control::Dispatch& each : outcome.dispatches) {
    if (world.random.one_in(2)) dispatch(world, each);
  }
  for (const BackendCall& backend_call : outcome.backend_calls) {
    if (world.random.one_in(2)) world.calls.push_back({backend_call, world.server->leader});
  }
  drop_state(world);
  return true;
}

bool fail_commit(World& world) {
  if (!step_is_due(world)) return false;
  world.note("server fails to commit and restores its state");
  control::finish_step(world.server->state, world.now);
  const LinkId last_link = world.server->last_link;
  drop_state(world);
  restore(world, last_link);
  return true;
}

bool pass_time(World& world) {
  const Duration time{world.random.below(world.random.one_in(20) ? world.settings.lost_after.count() : 2000)};
  world.note("time passes: " + to_text(time));
  pass_time_until(world, world.now + time);
  return true;
}

}  // namespace

void commit_and_restore(World& world) {
  world.server->idle_detectors.clear();
  world.clock_has_jumped = true;
  carry_out(world, commit(world));
  world.clock_has_jumped = false;
  const LinkId last_link = world.server->last_link;
  drop_state(world);
  restore(world, last_link);
  world.server->mid_step = true;
}

std::vector<Action> server_actions() {
  return {INSPAN_ACTION(fault, 2, stop_server),        INSPAN_ACTION(work, 600, end_step),
          INSPAN_ACTION(work, 100, take_lead),         INSPAN_ACTION(work, 400, read_letter),
          INSPAN_ACTION(load, 200, pass_time),         INSPAN_ACTION(fault, 2, crash_server),
          INSPAN_ACTION(fault, 6, crash_after_commit), INSPAN_ACTION(fault, 6, fail_commit),
          INSPAN_ACTION(fault, 1, pause_server),       INSPAN_ACTION(fault, 5, pause_after_commit),
          INSPAN_ACTION(work, 50, wake_server),        INSPAN_ACTION(fault, 1, restore_backup),
          INSPAN_ACTION(work, 25, resume_cluster)};
}

}  // namespace inspan::simulation
