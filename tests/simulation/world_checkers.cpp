// Checkers of what clients were told and of what really runs on the machines.
#include <algorithm>

#include "core/control/runs/failed_starts.h"
#include "simulation/checkers.h"
#include "simulation/room.h"

namespace inspan::simulation {
namespace {

// The store never drops a run, so until the world is calm the newest keys are enough.
void acknowledged_runs_are_stored(const World& world) {
  int left = world.calm ? world.keys_made : 4;
  for (auto entry = world.history.acknowledged.rbegin(); entry != world.history.acknowledged.rend() && left-- > 0;
       ++entry) {
    const auto run = world.store.runs.find(entry->second);
    INSPAN_PROMISE(run != world.store.runs.end() && run->second.submission->idempotency_key == entry->first,
                   "key {} was acknowledged as run {}, which is not stored", entry->first, entry->second);
  }
}

void an_attempt_starts_at_most_once(const World& world) {
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) {
      INSPAN_PROMISE(world.history.starts.at(key) == 1, "{} started twice", to_text(key));
    }
  }
}

void a_job_starts_only_in_its_turn(const World& world) {
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) {
      const RunSpec& spec = world.store.runs.at(key.run).spec();
      for (int other = world.store.size_of(key) - 1; other >= 0; --other) {
        const bool goes_first = (spec.startup_order == StartupOrder::master_first && other == 0) ||
                                (spec.startup_order == StartupOrder::workers_first && key.job == 0);
        INSPAN_PROMISE(!goes_first || world.history.starts.contains({key.run, other, key.number}),
                       "{} started before job {}", to_text(key), other);
      }
    }
  }
}

void processes_keep_to_their_own_hardware(const World& world) {
  for (const Machine& machine : world.machines) {
    Taken in_use;
    for (const auto& [key, process] : machine.processes) {
      INSPAN_PROMISE(process.had_its_hardware, "{} started on hardware that {} lacks", to_text(key), machine.name);
      in_use.add(process.grant);
    }
    INSPAN_PROMISE(!in_use.overbooks(machine.hardware), "processes on {} have more of a GPU than there is",
                   machine.name);
  }
}

void what_has_ended_has_no_process(const World& world) {
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) {
      const bool live = world.store.attempts.at(key).live() && world.store.live.contains(key.run);
      INSPAN_PROMISE(live || world.store.abandoned.contains(key), "{} has ended and still runs", to_text(key));
    }
  }
}

// A restart of the server or of an agent is no cause.
void no_job_is_signalled_without_cause(const World& world) {
  for (const Machine& machine : world.machines) {
    for (const auto& [key, process] : machine.processes) {
      INSPAN_PROMISE(
          process.signal == DesiredState::run || world.store.abandoned.contains(key) || has_cause_to_stop(world, key),
          "{} was told to {} for no cause", to_text(key), name_of(process.signal));
    }
  }
}

std::string why_it_waits(const World& world, const Run& run) {
  const bool is_queued = run.state.status == Status::pending && !makes_elements(run);
  return is_queued ? control::why_pending(world.server->state, run, world.now) : run.state.reason;
}

// A node that has twice failed to start the run, and has found no fault of its own, does not get it again.
bool is_feasible_where_allowed(const Store& store, const Run& run) {
  if (run.state.failed_starts.empty()) return feasible(store, *run.submission);
  Store others = store;
  const scheduler::Request request = control::request_of(run);
  for (const std::string& node : request.demand->barred) others.nodes.erase(node);
  return feasible(others, *run.submission);
}

void every_feasible_run_has_finished(const World& world) {
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    // Whatever it waits for is live too, and has to answer for itself.
    const auto is_live = [&](RunId other) { return world.store.live.contains(other); };
    const bool can_start = is_feasible_where_allowed(world.store, run) ||
                           (world.has_cloud && rentable(world.store, *run.submission, kLastFleet));
    const bool excused = world.store.waits_for_others(run) ||
                         (makes_elements(run) ? std::ranges::any_of(world.store.elements.at(id), is_live)
                                              : run.state.status == Status::pending && !can_start);
    INSPAN_PROMISE(excused && !world.history.stops_confirmed.contains(id), "run {} is still {}: {}: {}", id,
                   name_of(run.state.status), resources_text(run.spec()), why_it_waits(world, run));
  }
}

void every_node_is_idle_and_has_forgotten_everything(const World& world) {
  for (const Machine& machine : world.machines) {
    AgentSync sync = machine.agent->sync;
    INSPAN_PROMISE(machine.disk.empty() && sync.on_connected().empty(), "{} still keeps an attempt", machine.name);
    const NodeStatus status = world.server->state.nodes.at(machine.name).status();
    INSPAN_PROMISE(status == NodeStatus::idle, "{} is {}", machine.name, name_of(status));
    INSPAN_PROMISE(world.store.nodes.at(machine.name).hardware == machine.hardware,
                   "the stored hardware of {} is stale", machine.name);
  }
}

}  // namespace

bool settled_by_peer(const Run& run, const AttemptKey& key) {
  return std::ranges::any_of(run.jobs, [&](const Attempt& peer) {
    const std::optional<ExitStatus>& ending = peer.live() ? peer.progress.exit : peer.progress.ending;
    if (!ending || peer.key.job == key.job) return false;
    // One that was stopped while it was held is an effect, never a cause.
    if (peer.held && ending->kind == ExitKind::stopped) return false;
    return ending->exit_code != 0 || (peer.key.job == 0 && run.spec().stop_criteria == StopCriteria::master_done);
  });
}

bool has_cause_to_stop(const World& world, const AttemptKey& key) {
  const Run& run = world.store.runs.at(key.run);
  const std::set<RunId>& asked = world.history.stops_asked;
  const RunId parent = run.submission->origin.parent.value_or(key.run);
  const bool service_ends = run.state.replica && world.store.runs.at(parent).state.status >= Status::terminating;
  return asked.contains(key.run) || asked.contains(parent) || service_ends || settled_by_peer(run, key) ||
         world.history.doomed.contains({key.run, key.number});
}

void check_after_step(const World& world) {
  for (const auto check : {acknowledged_runs_are_stored, an_attempt_starts_at_most_once, a_job_starts_only_in_its_turn,
                           processes_keep_to_their_own_hardware, what_has_ended_has_no_process,
                           no_job_is_signalled_without_cause, two_attempts_of_a_job_never_run_at_once}) {
    check(world);
  }
}

void check_at_rest(const World& world) {
  for (const auto check : {every_feasible_run_has_finished, check_nothing_is_rented, check_nothing_is_held,
                           every_node_is_idle_and_has_forgotten_everything})
    check(world);
}

}  // namespace inspan::simulation
