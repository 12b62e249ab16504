// Decides which replicas a service starts and which it stops, as it scales and during a rolling update.
#include <algorithm>

#include "core/control/journal.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/revisions.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

void add_replica(State& state, Run& service, Submission from, const ReplicaGroup& group, Time now) {
  const int ordinal = service.state.elements->made++;
  mark_changed(state, service);
  from.name = child_name(service, ordinal);
  from.idempotency_key.clear();
  from.spec = from.spec.replica(group);
  from.origin.parent = service.id();
  from.origin.element = ordinal + 1;
  from.origin.group = group.name;
  admit(state, std::move(from), {}, now);
}

void drain_or_retire(State& state, Run& replica, const std::string& reason, Time now) {
  if (!takes_requests(replica)) return retire(state, replica, reason, now);
  replica.state.replica->fate = ReplicaPhase::drains;
  replica.state.reason = reason;
  mark_changed(state, replica);
}

// One group's replicas. The serving replicas are sorted so that those most worth keeping come first.
struct GroupReplicas {
  std::vector<Run*> current;
  std::vector<Run*> others;  // The serving replicas of other versions.
  int others_leaving = 0;

  int serving() const { return static_cast<int>(current.size() + others.size()); }
};

int ready_among(const std::vector<Run*>& replicas) {
  return static_cast<int>(std::ranges::count_if(replicas, [](const Run* each) { return takes_requests(*each); }));
}

std::map<std::string, GroupReplicas> replicas_by_group(State& state, const Run& service, Time now) {
  retire_stopped_drains(state, service, now);
  std::map<std::string, GroupReplicas> groups;
  for (const RunId id : paired_with(state.elements, service.id())) {
    Run& replica = state.runs.at(id);
    if (is_final(replica.state.status)) continue;
    GroupReplicas& group = groups[replica.submission->origin.group];
    const bool is_current = replica.submission->origin.version == service.submission->origin.version;
    if (replica.state.replica->fate == ReplicaPhase::serves) {
      (is_current ? group.current : group.others).push_back(&replica);
    } else if (!is_current) {
      ++group.others_leaving;
    }
  }
  const auto worth = [](const Run* run) {
    return std::pair(takes_requests(*run), run->state.status != Status::pending);
  };
  for (auto& [name, group] : groups) {
    for (auto* replicas : {&group.current, &group.others}) std::ranges::stable_sort(*replicas, std::greater(), worth);
  }
  return groups;
}

// Marks the current version as proven once each group that wants replicas has a ready one. A version covers all the
// groups, and any one of them may be broken.
void check_version_ready(State& state, Run& service, const std::map<std::string, GroupReplicas>& groups, Time now) {
  ServiceState& serving = *service.state.serving;
  bool any_ready = false;
  for (const auto& [name, count] : serving.wanted) {
    const bool is_ready = groups.contains(name) && ready_among(groups.at(name).current) > 0;
    if (count > 0 && !is_ready) return;
    any_ready |= is_ready;
  }
  if (!any_ready) return;
  serving.proven = true;
  serving.fallback.reset();
  mark_changed(state, service);
  log_event(state, service, "service.ready", fmt::format("version {} is ready", service.submission->origin.version),
            now);
}

void scale_down(State& state, const Run& service, GroupReplicas& group, int wanted, Time now) {
  for (; std::ssize(group.current) > wanted; group.current.pop_back())
    drain_or_retire(state, *group.current.back(), "scaled down", now);

  // Old replicas that take no requests have nothing to give, unless they are of the fallback version.
  const ServiceState& serving = *service.state.serving;
  const std::string replaced = fmt::format("replaced by version {}", service.submission->origin.version);
  std::erase_if(group.others, [&](Run* replica) {
    const bool is_fallback =
        serving.fallback && replica->submission->origin.version == serving.fallback->origin.version;
    if (takes_requests(*replica) || is_fallback) return false;
    retire(state, *replica, replaced, now);
    ++group.others_leaving;
    return true;
  });
  // Until the new version is proven, the old one keeps all its replicas.
  const int needed = wanted - (serving.proven ? ready_among(group.current) : 0);
  for (; std::ssize(group.others) > needed; group.others.pop_back()) {
    drain_or_retire(state, *group.others.back(), serving.proven ? replaced : "scaled down", now);
    ++group.others_leaving;
  }
}

void scale_up(State& state, Run& service, const ReplicaGroup& group, const GroupReplicas& had, int wanted, Time now) {
  const ServiceState& serving = *service.state.serving;
  int current = static_cast<int>(had.current.size());
  int all = had.serving();
  // The surge is one replica, and an old replica uses it up until it is gone. An unproven version that has a fallback
  // gets only one replica.
  const int most = std::max(wanted, wanted + 1 - had.others_leaving);
  const int most_current = serving.fallback ? std::min(wanted, 1) : wanted;
  for (; current < most_current && all < most; ++current, ++all)
    add_replica(state, service, *service.submission, group, now);
  if (!serving.fallback) return;
  const std::vector<ReplicaGroup> earlier = serving.fallback->spec.service->all_groups();
  const auto same = std::ranges::find(earlier, group.name, &ReplicaGroup::name);
  for (auto others = std::ssize(had.others); same != earlier.end() && others < wanted; ++others)
    add_replica(state, service, revised(*service.submission, *serving.fallback), *same, now);
}

Status status_of(const State& state, const Run& service) {
  Status status = wanted_replicas(service) == 0 ? Status::running : Status::pending;
  for (const Run* replica : replicas_of(state, service)) {
    if (takes_requests(*replica)) return Status::running;
    if (status == Status::pending && replica->state.status != Status::pending) status = Status::provisioning;
  }
  return status;
}

}  // namespace

void retire(State& state, Run& replica, const std::string& reason, Time now) {
  if (is_final(replica.state.status) ||
      std::exchange(replica.state.replica->fate, ReplicaPhase::retired) == ReplicaPhase::retired)
    return;
  if (replica.state.status != Status::pending) return stop_attempts(state, replica, DesiredState::stop, reason, now);
  dequeue(state, replica, now);
  finish(state, replica, Status::terminated, reason, now);
}

bool drains_before_stop(const State& state, const Run& replica) {
  // A second stop of one replica cuts its drain short, and a stop of the whole service does not.
  return takes_requests(replica) ||
         (replica.state.replica->fate == ReplicaPhase::drains && replica.state.status == Status::running &&
          state.runs.at(*replica.submission->origin.parent).state.verdict);
}

void retire_stopped_drains(State& state, const Run& service, Time now) {
  for (const RunId id : paired_with(state.elements, service.id())) {
    Run& replica = state.runs.at(id);
    if (replica.state.replica->fate == ReplicaPhase::drains && replica.state.status != Status::running)
      retire(state, replica, "no longer wanted", now);
  }
}

void reconcile_replicas(State& state, Run& service, Time now) {
  if (!service.state.waits_for.empty()) return;
  const bool is_barred = !service.state.barred.empty();
  const std::vector<ReplicaGroup> groups = service.spec().service->all_groups();
  std::map<std::string, int> wanted;
  for (const ReplicaGroup& group : groups) {
    const auto earlier = service.state.serving->wanted.find(group.name);
    const int count = earlier == service.state.serving->wanted.end() ? 0 : earlier->second;
    wanted[group.name] = std::clamp(count, group.replicas.least, group.replicas.most);
  }
  if (std::exchange(service.state.serving->wanted, wanted) != wanted) mark_changed(state, service);

  std::map<std::string, GroupReplicas> found = replicas_by_group(state, service, now);
  if (!service.state.serving->proven) check_version_ready(state, service, found, now);
  bool all_ready = true;
  for (const ReplicaGroup& group : groups) {
    GroupReplicas& own = found[group.name];
    scale_down(state, service, own, wanted.at(group.name), now);
    if (!is_barred) scale_up(state, service, group, own, wanted.at(group.name), now);
    all_ready &= ready_among(own.current) == wanted.at(group.name);
    found.erase(group.name);
  }
  // The replicas of removed groups serve until the other groups can do without them.
  for (auto& [name, gone] : found) {
    gone.current.insert(gone.current.end(), gone.others.begin(), gone.others.end());
    for (Run* replica : gone.current) {
      if (all_ready || !takes_requests(*replica)) drain_or_retire(state, *replica, "its group has been removed", now);
    }
  }
  if (is_barred && service.state.elements->live() == 0)
    return finish(state, service, Status::terminated, service.state.barred, now);
  if (const Status status = status_of(state, service); std::exchange(service.state.status, status) != status)
    mark_changed(state, service);
}

}  // namespace inspan::control
