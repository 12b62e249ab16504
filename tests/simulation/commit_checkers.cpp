// Checkers of what is committed, and of the core's state at that moment.
#include <algorithm>

#include "core/control/runs/delivery.h"
#include "simulation/checkers.h"
#include "simulation/room.h"

namespace inspan::simulation {
namespace {

bool is_new(const World& world, const Attempt& attempt) {
  return !world.store.attempts.contains(attempt.key);
}

// Another scheduler's pod is booked where it is.
bool is_newly_placed(const World& world, const Attempt& attempt) {
  return is_new(world, attempt) && !world.history.found.contains(attempt.key);
}

// A replica is tried again whatever its `retry` says.
bool covers_interruption(const Run& run) {
  return run.state.replica || (run.spec().retry && run.spec().retry->on_interruption);
}

void a_key_makes_one_run(const World& world, const Changes& changes) {
  std::set<std::string> keys;
  for (const auto& submission : changes.submissions) {
    const std::string& key = submission->idempotency_key;
    if (const auto known = world.store.runs.find(submission->id); known != world.store.runs.end()) {
      const Submission& first = *known->second.submission;
      INSPAN_PROMISE(world.store.live.contains(first.id) && first.idempotency_key == key &&
                         first.name == submission->name && first.at == submission->at && !first.origin.parent,
                     "id {} was given twice", submission->id);
      continue;
    }
    INSPAN_PROMISE(key.empty() || (keys.insert(key).second && !world.store.by_key.contains(key)),
                   "key {} made a second run", key);
  }
}

void what_is_over_stays_over(const World& world, const Changes& changes) {
  for (const auto& [id, state] : changes.runs) {
    const auto before = world.store.runs.find(id);
    if (before == world.store.runs.end()) continue;
    INSPAN_PROMISE(!is_final(before->second.state.status), "run {} changed after it was final", id);
    INSPAN_PROMISE(state.version > before->second.state.version, "run {} changed and kept its version", id);
  }
  for (const Attempt& attempt : changes.attempts) {
    if (is_new(world, attempt)) continue;
    const Attempt& before = world.store.attempts.at(attempt.key);
    INSPAN_PROMISE(before.live() && before.want <= attempt.want && (before.held || !attempt.held) &&
                       control::granted_to(before) == control::granted_to(attempt),
                   "attempt {} went back, or changed after its end", to_text(attempt.key));
  }
}

void a_stopped_run_is_not_placed(const World& world, const Changes& changes) {
  for (const Attempt& attempt : changes.attempts) {
    INSPAN_PROMISE(!is_new(world, attempt) || !world.history.stops_confirmed.contains(attempt.key.run),
                   "attempt {} was made after its run was stopped", to_text(attempt.key));
  }
}

void a_node_is_lost_only_after_its_full_time(const World& world, const Changes& changes) {
  // A rented one may be given back in the same step, which leaves only the event.
  std::set<std::string> lost;
  for (const Event& event : changes.events) {
    if (event.kind == "node.lost") lost.insert(*event.node);
  }
  for (const Node& node : changes.nodes) {
    const auto before = world.store.nodes.find(node.name);
    if (node.lost && (before == world.store.nodes.end() || !before->second.lost)) lost.insert(node.name);
  }
  for (const std::string& node : lost) {
    const Duration silence = world.now - world.history.last_heard.at(node);
    INSPAN_PROMISE(silence >= world.settings.lost_after, "{} was lost after only {}", node, to_text(silence));
    INSPAN_PROMISE(
        world.store.nodes.at(node).hardware.lease ||
            std::ranges::any_of(world.links, [](const Link& link) { return link.server_end_open && link.greeted; }),
        "{} was lost while every agent was silent", node);
  }
}

void a_paused_cluster_starts_and_loses_nothing(const World& world, const Changes& changes) {
  if (!world.server->state.is_paused()) return;
  for (const Attempt& attempt : changes.attempts)
    INSPAN_PROMISE(!is_newly_placed(world, attempt), "{} is placed while the cluster is paused", to_text(attempt.key));
  for (const Event& event : changes.events) {
    INSPAN_PROMISE(event.kind != "node.lost" && event.kind != "node.stray" && event.kind != "run.evicted",
                   "a paused cluster has the event {}", event.kind);
  }
}

void what_may_still_run_is_replaced_only_by_consent(const World& world, const Changes& changes) {
  for (const Attempt& attempt : changes.attempts) {
    const AttemptKey& key = attempt.key;
    if (!world.store.abandoned.contains({key.run, key.job, key.number - 1})) continue;
    INSPAN_PROMISE(covers_interruption(world.store.runs.at(key.run)),
                   "{} replaces an attempt on a lost node, though retry does not cover interruption", to_text(key));
  }
}

// A node that came back smaller keeps its grants, so only a grant that adds to a sum must leave it within the node.
void new_grants_fit_beside_the_others(const World& world, const Changes& changes) {
  if (std::ranges::none_of(changes.attempts, [&](const Attempt& each) { return is_new(world, each); })) return;
  std::map<AttemptKey, const Attempt*> latest;
  for (const RunId id : world.store.live) {
    for (const Attempt& attempt : world.store.runs.at(id).jobs) latest[attempt.key] = &attempt;
  }
  for (const Attempt& attempt : changes.attempts) latest[attempt.key] = &attempt;

  for (const Attempt& attempt : changes.attempts) {
    if (!is_newly_placed(world, attempt)) continue;
    const auto changed = std::ranges::find(changes.nodes, attempt.node, &Node::name);
    const Node& node = changed == changes.nodes.end() ? world.store.nodes.at(attempt.node) : *changed;
    const Hardware& has = node.hardware;
    Taken sum;
    sum.withhold(node);
    for (const auto& [key, other] : latest) {
      if (other->live() && other->node == attempt.node) sum.add(other->grant);
    }
    INSPAN_PROMISE((attempt.grant.cpus.value == 0 || sum.cpus <= has.cpus) && sum.memory <= has.memory,
                   "{} is granted more than {} has left", to_text(attempt.key), attempt.node);
  }
}

void strays_are_gone_before_new_work(const World& world, const Changes& changes) {
  for (const Attempt& attempt : changes.attempts) {
    if (!is_newly_placed(world, attempt)) continue;
    for (const auto& [key, process] : world.processes_on(attempt.node)) {
      INSPAN_PROMISE(world.store.attempts.at(key).live(), "{} takes work while stray {} runs", attempt.node,
                     to_text(key));
    }
  }
}

void done_means_every_job_that_counts_succeeded(const World& world, const Changes& changes) {
  for (const auto& [id, state] : changes.runs) {
    if (state.status != Status::done) continue;
    const Run& run = world.store.runs.at(id);
    // A pod's end may be heard of only after it has gone back to the queue.
    if (const std::optional<Pod>& pod = run.submission->origin.pod) {
      const std::optional<AttemptKey>& bound = world.pods.at(pod->uid).bound;
      INSPAN_PROMISE(bound && world.history.succeeded.contains(*bound), "run {} is done, and its pod is not", id);
      continue;
    }
    for (const Attempt& attempt : run.jobs) {
      if (attempt.key.job > 0 && run.spec().stop_criteria == StopCriteria::master_done) continue;
      INSPAN_PROMISE(world.history.succeeded.contains(attempt.key), "run {} is done without {}", id,
                     to_text(attempt.key));
    }
  }
}

void what_still_runs_is_given_up_only_with_cause(const World& world) {
  for (const RunId id : world.store.just_changed) {
    const Run& run = world.store.runs.at(id);
    for (const Attempt& attempt : run.jobs) {
      if (attempt.live() || !world.processes_on(attempt.node).contains(attempt.key)) continue;
      INSPAN_PROMISE(covers_interruption(run) || has_cause_to_stop(world, attempt.key) ||
                         world.history.removed_by_force.contains(attempt.key),
                     "{} was given up while it runs, though retry does not cover interruption", to_text(attempt.key));
    }
  }
}

void a_settled_run_stops_its_other_jobs(const World& world) {
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    for (const Attempt& attempt : run.jobs) {
      INSPAN_PROMISE(!attempt.live() || !settled_by_peer(run, attempt.key) || attempt.want != DesiredState::run,
                     "{} goes on though another job has settled its run", to_text(attempt.key));
    }
  }
}

void a_job_is_held_only_until_its_turn(const World& world) {
  const auto yet_to_start = [](const Attempt& job) { return !job.held && job.live() && !job.progress.started_at; };
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    for (const Attempt& attempt : run.jobs) {
      INSPAN_PROMISE(!attempt.held || !attempt.live() || std::ranges::any_of(run.jobs, yet_to_start),
                     "{} is held for no other job", to_text(attempt.key));
    }
  }
}

void a_node_drains_until_it_is_resumed(const World& world) {
  for (const auto& [name, node] : world.store.nodes) {
    INSPAN_PROMISE(node.draining == world.history.draining.contains(name), "{} is {}draining, against its last order",
                   name, node.draining ? "" : "not ");
  }
}

void live_names_differ(const World& world) {
  std::set<std::pair<std::string_view, std::string_view>> names;
  for (const RunId id : world.store.live) {
    const Submission& run = *world.store.runs.at(id).submission;
    INSPAN_PROMISE(names.emplace(run.project, run.name).second, "two live runs are named {}", run.name);
  }
}

void agrees_with_store(const control::State& state, const Store& store, std::string_view which) {
  INSPAN_PROMISE(state.runs.size() == store.live.size() && state.nodes.size() == store.nodes.size(),
                 "the {} state has other runs or nodes than the store", which);
  for (const auto& [id, run] : state.runs) {
    const Run& stored = store.runs.at(id);
    INSPAN_PROMISE(run.submission == stored.submission && run.state == stored.state && run.jobs == stored.jobs,
                   "{} run {} is not as stored", which, id);
  }
  for (const auto& [name, node] : store.nodes) {
    INSPAN_PROMISE(state.nodes.at(name).record == node, "{} node {} is not as stored", which, name);
  }
}

void memory_agrees_with_store(const World& world) {
  const Store& store = world.store;
  agrees_with_store(world.server->state, store, "live");
  const control::Cloud& cloud = world.server->state.cloud;
  INSPAN_PROMISE(cloud.instances.size() == store.instances.size() && cloud.fleets.size() == store.fleets.size() &&
                     cloud.volumes.size() == store.volumes.size(),
                 "the live state has other rentals, fleets or volumes than the store");
  const auto essence = [](const Instance& each) {
    return std::tie(each.stage, each.made, each.doubt_until, each.lease);
  };
  for (const auto& [id, instance] : store.instances)
    INSPAN_PROMISE(essence(cloud.instances.at(id).record) == essence(instance), "rental {} is not as stored",
                   instance.node);
  for (const auto& [name, stored] : store.fleets) {
    const FleetRecord& live = cloud.fleets.at(name);
    INSPAN_PROMISE(live.spec == stored.spec && live.made == stored.made && live.owed == stored.owed &&
                       live.deleted == stored.deleted,
                   "fleet {} is not as stored", name);
  }
  for (const auto& [key, volume] : store.volumes)
    INSPAN_PROMISE(cloud.volumes.at(key).record.status == volume.status, "volume {} is not as stored", key);
}

void a_restart_would_change_nothing(const World& world) {
  // After a jump of the clock, the restart that follows is meant to mend the times.
  if (world.clock_has_jumped) return;
  const control::State& live = world.server->state;
  StoredState snapshot = world.store.snapshot();
  // Or each waiting run would be priced, which takes longer than all the rest.
  snapshot.fleets.clear();
  const control::State restored = control::restore(std::move(snapshot), world.settings, world.now);
  agrees_with_store(restored, world.store, "restored");
  for (const auto& [id, cell] : live.scheduler.cells().all) {
    for (int member = 0; member < std::ssize(cell.members); ++member) {
      const auto place_in = [&](const scheduler::Scheduler& scheduler) {
        const scheduler::CellMember& own = scheduler.cells().member({id, member});
        return own.host ? fmt::format("{} {}", scheduler.node_index().node(*own.host).name, own.block) : "";
      };
      const bool in_use = !live.scheduler.cells().virtual_node({id, member}).allocations.empty();
      // While paused, a job that has been given a seat is not told; after a restart it would be open work still.
      INSPAN_PROMISE(!in_use || live.is_paused() || place_in(live.scheduler) == place_in(restored.scheduler),
                     "a restart would move cell {}", id.value());
    }
  }
  INSPAN_PROMISE(restored.next_run == live.next_run && restored.by_name == live.by_name &&
                     restored.by_idempotency_key == live.by_idempotency_key && restored.dependents == live.dependents &&
                     restored.elements == live.elements,
                 "a restart would change the ids, names, keys, dependents or elements");
}

}  // namespace

void check_before_commit(const World& world, const Changes& changes) {
  for (const auto check : {a_key_makes_one_run, what_is_over_stays_over, a_stopped_run_is_not_placed,
                           a_node_is_lost_only_after_its_full_time, what_may_still_run_is_replaced_only_by_consent,
                           new_grants_fit_beside_the_others, done_means_every_job_that_counts_succeeded,
                           strays_are_gone_before_new_work, a_paused_cluster_starts_and_loses_nothing}) {
    check(world, changes);
  }
}

void check_after_commit(const World& world) {
  for (const auto check : {what_still_runs_is_given_up_only_with_cause, a_settled_run_stops_its_other_jobs,
                           a_job_is_held_only_until_its_turn, a_node_drains_until_it_is_resumed, live_names_differ,
                           memory_agrees_with_store, a_restart_would_change_nothing}) {
    check(world);
  }
}

}  // namespace inspan::simulation
