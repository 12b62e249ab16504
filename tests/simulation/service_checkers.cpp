// Checkers of services: which replicas they keep, and why they end.
#include <algorithm>

#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

bool is_ready(const Run& replica) {
  const RunState& state = replica.state;
  return state.status == Status::running && state.replica->ready && state.replica->fate == ReplicaPhase::serves;
}

// One group's unfinished replicas.
struct Strength {
  int current = 0;  // these two have not been let go
  int older = 0;
  int ready = 0;
  bool proves = false;  // a current one is ready
  int leaving = 0;
  int queued = 0;
};

std::map<std::string, Strength> strength_of(const World& world, const Run& service) {
  std::map<std::string, Strength> groups;
  for (const auto& [name, count] : service.state.serving->wanted) groups[name];
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    const Origin& origin = run.submission->origin;
    if (origin.parent != service.id()) continue;
    Strength& group = groups[origin.group];
    int& serving = origin.version == service.submission->origin.version ? group.current : group.older;
    ++(run.state.replica->fate == ReplicaPhase::serves ? serving : group.leaving);
    group.ready += is_ready(run) ? 1 : 0;
    group.proves |= is_ready(run) && &serving == &group.current;
    group.queued += run.state.status == Status::pending && run.state.queued_at <= world.now ? 1 : 0;
  }
  return groups;
}

bool is_active_replica(const Run& run) {
  return run.state.serving && !run.state.verdict && !is_final(run.state.status) && run.state.waits_for.empty() &&
         run.state.barred.empty();
}

bool has_been_ready(const Run& service) {
  return service.state.serving->proven || service.state.serving->fallback;
}

void a_service_keeps_the_replicas_it_wants(const World& world, const Run& service) {
  const ServiceState& serving = *service.state.serving;
  const auto groups = strength_of(world, service);
  for (const ReplicaGroup& group : service.spec().service->all_groups()) {
    const int wanted = serving.wanted.at(group.name);
    const Strength& has = groups.at(group.name);
    INSPAN_PROMISE(group.replicas.least <= wanted && wanted <= group.replicas.most,
                   "service {} wants {} replicas, outside its range", service.id(), wanted);
    // A version on trial gets one.
    const int least = serving.fallback ? std::min(wanted, 1) : wanted;
    INSPAN_PROMISE(has.current + has.older >= least && has.current <= wanted && has.older <= wanted,
                   "service {} wants {} of group {}, and has {} and {} of other versions", service.id(), wanted,
                   group.name, has.current, has.older);
  }
}

void a_version_is_proven_once_its_wanted_groups_are_ready(const World& world, const Run& service) {
  const ServiceState& serving = *service.state.serving;
  if (serving.proven) return;
  const auto groups = strength_of(world, service);
  bool all = true;
  bool any = false;
  for (const auto& [name, count] : serving.wanted) {
    all &= count == 0 || groups.at(name).proves;
    any |= groups.at(name).proves;
  }
  INSPAN_PROMISE(!all || !any, "service {} has every wanted group ready, and is still on trial", service.id());
}

// An eviction in the same step may have taken the one that stood in for it.
void a_ready_replica_goes_only_if_it_can_be_spared(const World& world, const Run& before, const Run& run) {
  if (!run.state.replica || !is_ready(before) || run.state.replica->fate != ReplicaPhase::drains ||
      world.store.just_evicted)
    return;
  const Run& service = world.store.runs.at(*run.submission->origin.parent);
  const std::string& group = run.submission->origin.group;
  const auto wanted = service.state.serving->wanted.find(group);
  if (world.history.stops_asked.contains(run.id()) || service.state.verdict || is_final(service.state.status)) return;
  if (wanted == service.state.serving->wanted.end()) return;
  const int ready = strength_of(world, service).at(group).ready;
  INSPAN_PROMISE(ready >= wanted->second, "service {} lets replica {} go, which leaves {} of {} ready", service.id(),
                 run.id(), ready, wanted->second);
}

void a_good_replica_is_tried_for_as_long_as_it_is_wanted(const World& world, const Run& /*before*/, const Run& run) {
  if (!run.state.replica || !is_final(run.state.status) || run.state.replica->fate != ReplicaPhase::serves) return;
  if (!run.state.barred.empty()) return;
  const RunId parent = *run.submission->origin.parent;
  const Run& service = world.store.before.at(parent);
  const int version = run.submission->origin.version;
  const std::optional<Revision>& fallback = service.state.serving->fallback;
  const bool is_good = (service.state.serving->proven && version == service.submission->origin.version) ||
                       (fallback && version == fallback->origin.version);
  INSPAN_PROMISE(!is_good, "replica {} of a version that has been ready ends: {}", run.id(), run.state.reason);
}

void a_service_that_has_been_ready_ends_only_with_cause(const World& world, const Run& before, const Run& run) {
  if (!is_active_replica(before) || is_active_replica(run) || !has_been_ready(before)) return;
  const auto is_halted = [&](RunId id) {
    const Run& replica = world.store.runs.at(id);
    const Attempt* job = replica.jobs.empty() || replica.jobs.front().live() ? nullptr : &replica.jobs.front();
    return job != nullptr && (job->progress.ending->kind == ExitKind::max_duration ||
                              (replica.state.replica->fate == ReplicaPhase::halted &&
                               world.history.doomed.contains({id, job->key.number})));
  };
  INSPAN_PROMISE(
      world.history.stops_asked.contains(run.id()) || std::ranges::any_of(world.store.elements.at(run.id()), is_halted),
      "service {} has been ready, and ends for no cause", run.id());
}

void a_lost_node_keeps_no_replica(const World& world, const Run& run) {
  const bool is_placed = run.state.replica && !run.jobs.empty() && run.jobs.front().live();
  if (!is_placed || !run.jobs.front().leased) return;
  const Node& node = world.store.nodes.at(run.jobs.front().node);
  INSPAN_PROMISE(!node.lost || node.longest_lease, "replica {} is on a lost node, and is not replaced", run.id());
}

}  // namespace

void check_services(const World& world) {
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    a_lost_node_keeps_no_replica(world, run);
    if (!is_active_replica(run)) continue;
    a_service_keeps_the_replicas_it_wants(world, run);
    a_version_is_proven_once_its_wanted_groups_are_ready(world, run);
  }
  for (const auto& [id, before] : world.store.before) {
    for (const auto check :
         {a_ready_replica_goes_only_if_it_can_be_spared, a_good_replica_is_tried_for_as_long_as_it_is_wanted,
          a_service_that_has_been_ready_ends_only_with_cause}) {
      check(world, before, world.store.runs.at(id));
    }
  }
}

std::optional<RunId> unsettled_service(const World& world) {
  for (const RunId id : world.store.live) {
    const Run& service = world.store.runs.at(id);
    if (!is_active_replica(service)) continue;
    const std::map<std::string, int>& wanted = service.state.serving->wanted;
    bool waits_for_room = false;
    bool is_settled = service.state.status == Status::running;
    for (const auto& [name, has] : strength_of(world, service)) {
      const int count = wanted.contains(name) ? wanted.at(name) : 0;
      waits_for_room |= has.queued > 0;
      is_settled &= has.current == count && has.ready == count && has.older + has.leaving == 0;
    }
    if (!is_settled && !waits_for_room) return id;
  }
  return std::nullopt;
}

}  // namespace inspan::simulation
