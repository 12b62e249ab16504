// Checkers of the files that runs go on from, of how often they are tried, and of what is held for them.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

const Recovery& recovery_now(const Run& run) {
  static const Recovery none;
  return run.state.recovery ? *run.state.recovery : none;
}

std::vector<SavedState> new_states(const World& world, const Run& run) {
  std::vector<SavedState> states = recovery_now(run).saved;
  if (const auto before = world.store.recovery_before.find(run.id()); before != world.store.recovery_before.end())
    std::erase_if(states, [&](const SavedState& each) { return std::ranges::count(before->second.saved, each) > 0; });
  return states;
}

std::set<std::string> bundles_in(const Recovery& recovery) {
  std::set<std::string> bundles;
  for (const Snapshot& snapshot : recovery.recent) bundles.insert(snapshot.bundle);
  for (const SavedState& saved : recovery.saved) {
    for (const Snapshot& snapshot : saved.jobs) bundles.insert(snapshot.bundle);
  }
  bundles.erase("");
  return bundles;
}

void only_live_attempts_publish(const World& world, const Run& run) {
  std::vector<Snapshot> snapshots = recovery_now(run).recent;
  for (const SavedState& saved : new_states(world, run))
    snapshots.insert(snapshots.end(), saved.jobs.begin(), saved.jobs.end());
  for (const Snapshot& snapshot : snapshots) {
    const AttemptKey key{run.id(), snapshot.job, snapshot.attempt};
    INSPAN_PROMISE(world.history.published.contains({key, snapshot.bundle}),
                   "run {} keeps {}, which {} did not publish while it was live", run.id(), snapshot.bundle,
                   to_text(key));
  }
}

// Unless the run says that its files may not match.
void a_state_was_true_at_one_moment(const World& world, const Run& run) {
  if (recovery_now(run).caveat.ends_with("may not match")) return;
  for (const SavedState& saved : new_states(world, run)) {
    if (saved.jobs.size() < 2) continue;
    const auto versions_of = [&](const Snapshot& snapshot) -> const std::vector<FileVersion>& {
      return world.history.files.at({run.id(), snapshot.job, snapshot.attempt});
    };
    const auto was_true_at = [&](const FileVersion& moment) {
      return std::ranges::all_of(saved.jobs, [&](const Snapshot& snapshot) {
        const std::vector<FileVersion>& versions = versions_of(snapshot);
        const auto next = std::ranges::upper_bound(versions, moment.since, {}, &FileVersion::since);
        return next != versions.begin() && std::prev(next)->bundle == snapshot.bundle;
      });
    };
    const auto settles_it = [&](const Snapshot& snapshot) {
      return versions_of(snapshot).front().since <= world.history.clock_stepped_at ||
             std::ranges::any_of(versions_of(snapshot), was_true_at);
    };
    INSPAN_PROMISE(std::ranges::any_of(saved.jobs, settles_it), "run {} keeps files that its jobs never had together",
                   run.id());
  }
}

void an_unreadable_state_is_dropped(const World& /*world*/, const Run& run) {
  if (run.state.status != Status::pending) return;
  for (const Attempt& job : run.jobs) {
    const std::optional<std::string>& bundle = job.progress.ending->unreadable_snapshot;
    INSPAN_PROMISE(!bundle || !bundles_in(recovery_now(run)).contains(*bundle), "run {} keeps {}, which is unreadable",
                   run.id(), *bundle);
  }
}

void no_run_fails_for_damaged_files(const World& world, const Run& run) {
  const RunId parent = run.submission->origin.parent.value_or(run.id());
  const std::set<RunId>& stopped = world.history.stops_asked;
  INSPAN_PROMISE(run.state.status != Status::failed || !run.state.reason.ends_with(kDamagedFiles) ||
                     stopped.contains(run.id()) || stopped.contains(parent),
                 "run {} has failed, and could have started from other files", run.id());
}

void just_the_unneeded_bundles_are_dropped(const World& world, const control::Signals& signals) {
  std::map<RunId, std::set<std::string>> dropped;
  for (const auto& [id, project, bundle] : signals.dropped_snapshots) {
    INSPAN_PROMISE(!bundles_in(recovery_now(world.store.runs.at(id))).contains(bundle),
                   "{} is dropped and still needed", bundle);
    dropped[id].insert(bundle);
  }
  for (const auto& [id, before] : world.store.recovery_before) {
    const std::set<std::string> kept = bundles_in(recovery_now(world.store.runs.at(id)));
    for (const std::string& bundle : bundles_in(before))
      INSPAN_PROMISE(kept.contains(bundle) || dropped[id].contains(bundle), "{} is forgotten and not dropped", bundle);
  }
}

std::map<int, RetryCause> setbacks_of(const World& world, const Run& run) {
  const auto known = world.history.setbacks.find(run.id());
  auto setbacks = known == world.history.setbacks.end() ? std::map<int, RetryCause>() : known->second;
  for (const AttemptSummary& attempt : recovery_now(run).history) {
    if (attempt.cause) setbacks[attempt.attempt] = *attempt.cause;
  }
  return setbacks;
}

bool has_used_all_attempts(const Run& run) {
  return run.state.status == Status::failed && run.state.reason.find("max_attempts") != std::string::npos;
}

void max_attempts_counts_just_errors_and_time_limits(const World& world, const Run& run) {
  if (run.kind() != RunKind::task || !run.spec().retry || run.jobs.empty()) return;
  const int most = run.spec().retry->max_attempts.value_or(kDefaultMaxAttempts);
  const auto earlier = std::ranges::count_if(setbacks_of(world, run), [&](const auto& entry) {
    return entry.first < run.jobs.front().key.number &&
           (entry.second == RetryCause::error || entry.second == RetryCause::timeout);
  });
  INSPAN_PROMISE(has_used_all_attempts(run) ? earlier + 1 == most : earlier < most,
                 "run {} may fail {} times, has failed {} times before this attempt, and is {}", run.id(), most,
                 earlier, name_of(run.state.status));
}

bool waits_to_heal(const World& world, const Run& run) {
  return run.state.status == Status::pending && recovery_now(run).heals_until > world.now;
}

void a_hold_has_a_run_that_needs_it(const World& world, const scheduler::Pool& pool) {
  for (const auto& [key, hold] : pool.holds) {
    INSPAN_PROMISE(world.store.live.contains(hold.holder), "nodes are held for run {}, which is over", hold.holder);
    const Run& run = world.store.runs.at(hold.holder);
    const bool is_failing = run.state.verdict && run.state.verdict->setback && !run.state.evicted_by;
    const bool may_fail = hold.is_spare && (run.state.status != Status::pending || run.state.claim);
    // A paused cluster's timers stand still, and its scheduler decides nothing.
    INSPAN_PROMISE(world.store.restored_from || is_failing || may_fail || waits_to_heal(world, run),
                   "nodes are held for run {}, which is not healing", hold.holder);
    INSPAN_PROMISE(!hold.is_spare || std::ssize(hold.places) <= run.spec().spares, "run {} has too many spares",
                   hold.holder);
  }
}

bool outranks(const World& world, const Run& run, const Run& other) {
  const scheduler::Scheduler& scheduler = world.server->state.scheduler;
  const auto rank = [&](const Run& each) {
    const int priority = each.spec().priority.value_or(0);
    const bool is_same_owner =
        run.submission->user == other.submission->user && run.submission->project == other.submission->project;
    const ProjectPolicy* policy = scheduler.policy_of(each.submission->project);
    return is_same_owner || policy == nullptr ? priority : std::min(priority, policy->limits.max_priority);
  };
  return rank(run) > rank(other);
}

bool may_have_healed(const Run& run) {
  const std::vector<AttemptSummary>& history = recovery_now(run).history;
  return !history.empty() && history.back().cause != RetryCause::eviction &&
         history.back().cause != RetryCause::timeout;
}

bool holds_a_ready_node(const scheduler::Pool& pool, RunId run) {
  const auto hold = pool.holds.find({run, false});
  return hold != pool.holds.end() && std::ranges::any_of(hold->second.places, [&](const auto& place) {
           return pool.node_index.node(place.first).ready();
         });
}

// A run that waits to heal keeps neither another such run waiting, nor one that could evict it. The check takes the run
// out of a copy of the scheduler. It is left out where the scheduler itself may be a minute late; see `review_at`.
void a_waiting_healer_blocks_only_whom_it_may(const World& world) {
  const scheduler::Scheduler& scheduler = world.server->state.scheduler;
  const scheduler::Pool& pool = scheduler.cluster();
  if (world.store.restored_from || !scheduler.cells().all.empty()) return;
  for (const auto& [key, hold] : pool.holds) {
    const auto entry = scheduler.runs().find(hold.holder);
    if (hold.is_spare || entry == scheduler.runs().end() || entry->second.phase != scheduler::Phase::waiting) continue;
    const auto is_its_own = [&](const auto& reservation) {
      return pool.queue.eq_classes()[reservation.first].head.run == hold.holder;
    };
    if (!std::ranges::all_of(pool.reservations, is_its_own) || pool.holds.contains({hold.holder, true})) continue;
    scheduler::Scheduler sandbox = scheduler;
    sandbox.drop_hold(hold.holder);
    sandbox.withdraw(hold.holder, world.now);
    const std::optional<scheduler::Decision> decision = sandbox.next(world.now);
    if (!decision || decision->kind != scheduler::Decision::Kind::start) continue;
    const Run& healer = world.store.runs.at(hold.holder);
    const Run& blocked = world.store.runs.at(decision->run);
    INSPAN_PROMISE(healer.spec().preemptible != true || !outranks(world, blocked, healer),
                   "run {} waits for run {}, which it could evict", blocked.id(), healer.id());
    INSPAN_PROMISE(!holds_a_ready_node(pool, blocked.id()) || !holds_a_ready_node(pool, healer.id()) ||
                       outranks(world, healer, blocked),
                   "the healing runs {} and {} block each other", blocked.id(), healer.id());
  }
}

// The store has every attempt, so it can tell whether enough runs and users can have accused a node.
void only_several_users_get_a_node_suspected(const World& world) {
  std::ptrdiff_t suspected = 0;
  for (const auto& [name, node] : world.store.nodes) {
    if (!node.suspected_until) continue;
    ++suspected;
    std::set<RunId> runs;
    std::set<std::string> users;
    for (const auto& [key, attempt] : world.store.attempts) {
      if (attempt.node != name || attempt.live() || !world.store.runs.at(key.run).spec().is_gang()) continue;
      runs.insert(key.run);
      users.insert(world.store.runs.at(key.run).submission->user);
    }
    INSPAN_PROMISE(runs.size() >= 3 && users.size() >= 2, "{} is suspected after only {} runs of {} users", name,
                   runs.size(), users.size());
  }
  INSPAN_PROMISE(suspected <= 1 || suspected * 10 <= std::ssize(world.store.nodes), "{} nodes are suspected",
                 suspected);
}

// Only a guarantee goes before a healing run, or a claim that is older than its fault, or a run that was healing too.
void a_healing_run_keeps_its_healthy_nodes(const World& world) {
  for (const auto& [id, jobs] : world.history.healing) {
    const Run& run = world.store.runs.at(id);
    if (!waits_to_heal(world, run) || run.state.claim || run.jobs.front().key != jobs.front().key) continue;
    for (const AttemptKey& key : world.store.just_placed) {
      const Attempt& other = world.store.attempts.at(key);
      const auto job = std::ranges::find(jobs, other.node, &Attempt::node);
      if (job == jobs.end() || world.store.reshaped.contains(other.node) || other.seat ||
          world.history.found.contains(key) || world.history.claimed.contains(key.run))
        continue;
      if (may_have_healed(world.store.runs.at(key.run)) && !outranks(world, run, world.store.runs.at(key.run)))
        continue;
      for (const DeviceGrant& device : job->grant.devices) {
        INSPAN_PROMISE(device.shared || std::ranges::count(other.grant.devices, device.uuid, &DeviceGrant::uuid) == 0,
                       "{} takes a GPU of {} from run {}, which is healing", to_text(key), other.node, id);
      }
    }
  }
}

void count_taken_holds(World& world, const Attempt& placed) {
  const Run& run = world.store.runs.at(placed.key.run);
  // Only where gangs fill their nodes does a job on a held node take what was held.
  if (!world.is_for_training || placed.seat || !run.spec().is_gang() || !may_have_healed(run)) return;
  const scheduler::Pool& pool = world.server->state.scheduler.cluster();
  const std::optional<scheduler::NodeId> node = pool.node_index.find(placed.node);
  for (const auto& [key, hold] : pool.holds) {
    if (node && !hold.is_spare && hold.places.contains(*node) &&
        (!hold.yields_above || !outranks(world, run, world.store.runs.at(hold.holder))))
      world.count("healing run placed on a node held for another");
  }
}

void count_recovery(World& world, const Run& run) {
  for (const SavedState& saved : new_states(world, run)) {
    if (saved.jobs.size() > 1) world.count("state made from several jobs");
  }
  if (has_used_all_attempts(run)) world.count("run failed for max_attempts");
  for (const AttemptSummary& attempt : recovery_now(run).history) {
    if (!attempt.cause || !world.history.setbacks[run.id()].emplace(attempt.attempt, *attempt.cause).second) continue;
    if (attempt.cause == RetryCause::timeout) world.count("run requeued at a time limit");
    if (attempt.cause == RetryCause::snapshot) world.count("state dropped as unreadable");
  }
  if (!world.server->state.scheduler.spares_of(run.id()).empty()) world.count("spare held");
}

}  // namespace

void check_recovery(const World& world, const control::Signals& signals) {
  for (const RunId id : world.store.just_changed) {
    for (const auto check : {only_live_attempts_publish, a_state_was_true_at_one_moment, an_unreadable_state_is_dropped,
                             no_run_fails_for_damaged_files, max_attempts_counts_just_errors_and_time_limits})
      check(world, world.store.runs.at(id));
  }
  just_the_unneeded_bundles_are_dropped(world, signals);
  a_healing_run_keeps_its_healthy_nodes(world);
  a_waiting_healer_blocks_only_whom_it_may(world);
  only_several_users_get_a_node_suspected(world);
  const scheduler::Scheduler& scheduler = world.server->state.scheduler;
  a_hold_has_a_run_that_needs_it(world, scheduler.cluster());
  for (const auto& [project, cells] : scheduler.cells().virtual_clusters)
    a_hold_has_a_run_that_needs_it(world, cells.pool);
}

void note_recovery(World& world) {
  if (std::ranges::any_of(world.store.nodes,
                          [](const auto& entry) { return entry.second.suspected_until.has_value(); }))
    world.count("node suspected");
  for (const AttemptKey& key : world.store.just_placed) count_taken_holds(world, world.store.attempts.at(key));
  for (const RunId id : world.store.just_changed) {
    const Run& run = world.store.runs.at(id);
    count_recovery(world, run);
    const auto before = world.history.healing.extract(id);
    if (before && run.jobs.front().key.number > before.mapped().front().key.number &&
        std::ranges::find_first_of(run.jobs, before.mapped(), {}, &Attempt::node, &Attempt::node) != run.jobs.end())
      world.count("healing run placed on a node that it had");
    if (!waits_to_heal(world, run) || run.spec().preemptible == true) continue;
    std::vector<Attempt> healthy = run.jobs;
    for (Attempt& job : healthy) {
      const bool is_healthy =
          job.progress.ending->kind <= ExitKind::stopped && std::ranges::count(run.state.avoided_nodes, job.node) == 0;
      if (!is_healthy) job.node.clear();
    }
    world.history.healing[id] = std::move(healthy);
  }
}

void check_nothing_is_held(const World& world) {
  const scheduler::Scheduler& scheduler = world.server->state.scheduler;
  INSPAN_PROMISE(scheduler.cluster().holds.empty(), "nodes are still held for run {}",
                 scheduler.cluster().holds.begin()->second.holder);
  for (const auto& [name, id] : scheduler.projects().by_name()) {
    const scheduler::Load& held = scheduler.projects().project(id).held;
    INSPAN_PROMISE(held.within({}), "{} is still charged for something", name);
  }
}

}  // namespace inspan::simulation
