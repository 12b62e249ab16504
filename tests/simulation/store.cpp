#include "simulation/store.h"

#include <algorithm>

#include "simulation/records.h"

namespace inspan::simulation {

void Store::commit(const Changes& changes, const std::set<std::string>& removed_by_force) {
  just_changed.clear();
  just_placed.clear();
  just_grown.clear();
  just_evicted = std::ranges::count(changes.events, "run.evicted", &Event::kind) > 0;
  before.clear();
  recovery_before.clear();
  for (const auto& [id, state] : changes.runs) {
    if ((state.serving || state.replica) && runs.contains(id)) before[id] = runs.at(id);
    if (runs.contains(id)) recovery_before[id] = runs.at(id).state.recovery.value_or(Recovery());
  }
  // A node can return, or be lost, in the very step that gives its attempts up.
  std::set<std::string> lost = removed_by_force;
  for (const auto& [name, node] : nodes) {
    if (node.lost) lost.insert(name);
  }
  for (const std::string& name : changes.removed_nodes) nodes.erase(name);
  reshaped.insert(changes.removed_nodes.begin(), changes.removed_nodes.end());
  for (const Node& node : changes.nodes) {
    if (nodes.contains(node.name) && nodes.at(node.name).hardware != node.hardware) reshaped.insert(node.name);
    nodes[node.name] = node;
  }
  for (const Event& event : changes.events) {
    if (event.kind == "node.lost") lost.insert(*event.node);
  }
  for (const auto& [id, instance] : changes.instances) {
    if (instance && !instance->fleet.empty() && !instances.contains(id)) just_grown.insert(instance->fleet);
  }
  testing::update(fleets, changes.fleets);
  testing::update(instances, changes.instances);
  testing::update(volumes, changes.volumes);
  for (const ProjectRecord& project : changes.projects) projects[project.terms.name] = project;
  for (const RecentUse& use : changes.uses) uses[{use.project, use.user, use.guaranteed}] = use;
  for (const auto& submission : changes.submissions) {
    Run& run = runs[submission->id];
    if (std::exchange(run.submission, submission)) continue;
    if (makes_elements(run)) elements[submission->id];
    if (const auto& parent = submission->origin.parent) {
      elements.at(*parent).push_back(submission->id);
    } else {
      by_key[submission->idempotency_key] = submission->id;
    }
    live.insert(submission->id);
  }
  for (const auto& [id, state] : changes.runs) {
    runs.at(id).state = state;
    just_changed.push_back(id);
    if (is_final(state.status)) live.erase(id);
  }
  for (const Attempt& attempt : changes.attempts) {
    if (attempts.insert_or_assign(attempt.key, attempt).second) just_placed.push_back(attempt.key);
    testing::update(runs.at(attempt.key.run).jobs, attempt);
    const auto& ending = attempt.progress.ending;
    const bool is_fenced_off = attempt.fenced && ending && ending->detail.starts_with("neither the server");
    if (ending && ending->kind == ExitKind::interrupted && (lost.contains(attempt.node) || is_fenced_off))
      abandoned.insert(attempt.key);
  }
}

StoredState Store::snapshot() const {
  StoredState snapshot{.next_run = (runs.empty() ? RunId() : runs.rbegin()->first).next()};
  for (const RunId id : live) snapshot.live_runs.push_back(runs.at(id));
  snapshot.nodes = testing::values_of(nodes);
  snapshot.projects = testing::values_of(projects);
  snapshot.uses = testing::values_of(uses);
  snapshot.fleets = testing::values_of(fleets);
  snapshot.instances = testing::values_of(instances);
  snapshot.volumes = testing::values_of(volumes);
  return snapshot;
}

bool Store::admits(const std::string& instance) const {
  const auto record = instances.find(instance);
  return instance.empty() || (record != instances.end() && record->second.stage != InstanceStage::deleting);
}

int Store::size_of(const AttemptKey& key) const {
  int size = 0;
  while (attempts.contains({key.run, size, key.number})) ++size;
  return size;
}

bool Store::has_terms() const {
  return std::ranges::any_of(projects,
                             [](const auto& entry) { return entry.second.terms != ProjectPolicy{entry.first}; });
}

bool Store::waits_for_others(const Run& run) const {
  return std::ranges::any_of(run.spec().after, [&](const Dependency& each) { return live.contains(id_of(each)); });
}

bool Store::ruled_out_by_others(const Run& run) const {
  return std::ranges::any_of(run.spec().after, [&](const Dependency& each) {
    const Status status = runs.at(id_of(each)).state.status;
    return each.needs_success && is_final(status) && status != Status::done;
  });
}

}  // namespace inspan::simulation
