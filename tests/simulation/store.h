// A store that commits changes whole, only for the leader, and never forgets.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/changes.h"

namespace inspan::simulation {

struct Store {
  std::int64_t leader = 0;
  std::optional<Time> restored_from;
  std::map<RunId, Run> runs;
  std::set<RunId> live;
  std::map<std::string, RunId> by_key;
  std::map<AttemptKey, Attempt> attempts;
  std::set<AttemptKey>
      abandoned;  // given up on a node that was lost, cut off or removed by force, so they may still exist
  std::map<std::string, Node> nodes;
  std::set<std::string> reshaped;  // the nodes that have ever been removed, or had other hardware
  std::map<std::string, ProjectRecord> projects;
  std::map<std::tuple<std::string, std::string, bool>, RecentUse> uses;
  std::map<std::string, FleetRecord> fleets;
  std::map<std::string, Instance> instances;
  std::map<std::string, VolumeRecord> volumes;
  std::map<RunId, std::vector<RunId>> elements;  // of every array, schedule and service, oldest first

  // What the latest commit did.
  std::vector<RunId> just_changed;
  std::vector<AttemptKey> just_placed;
  std::set<std::string> just_grown;  // fleets
  bool just_evicted = false;
  std::map<RunId, Run> before;                // the services and replicas that it changed, as they were
  std::map<RunId, Recovery> recovery_before;  // of the runs that it changed

  void commit(const Changes& changes, const std::set<std::string>& removed_by_force);
  StoredState snapshot() const;

  // Whether the machine of that rental has a token. One that is not rented has.
  bool admits(const std::string& instance) const;

  // The number of jobs in the run's attempt that has this job.
  int size_of(const AttemptKey& key) const;

  // Whether any project has guarantees or limits.
  bool has_terms() const;

  // From its spec and the other runs' statuses, not from what the core says it waits for.
  bool waits_for_others(const Run& run) const;
  bool ruled_out_by_others(const Run& run) const;
};

// A simulated client names the runs in `after` by their ids.
inline RunId id_of(const Dependency& dependency) {
  return RunId(std::stoll(dependency.run));
}

inline bool makes_elements(const Run& run) {
  const RunSpec& spec = run.spec();
  return spec.array || !spec.schedule.empty() || (spec.service && !run.submission->origin.parent);
}

// A version of a service that never gets ready.
inline bool is_broken(const RunSpec& spec) {
  return spec.service && spec.commands.front().starts_with("broken");
}

}  // namespace inspan::simulation
