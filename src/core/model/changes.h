// The data that passes between the control core and the store.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "core/model/event.h"
#include "core/model/instance.h"
#include "core/model/node.h"
#include "core/model/project_policy.h"
#include "core/model/run.h"

namespace inspan {

// Everything that a server loads from the store in order to carry on.
struct StoredState {
  RunId next_run{1};
  std::vector<Run> live_runs;
  std::vector<Node> nodes;
  std::vector<ProjectRecord> projects;
  std::vector<RecentUse> uses;
  std::vector<FleetRecord> fleets;
  std::vector<Instance> instances;
  std::vector<VolumeRecord> volumes;
};

// Changed records by key. An absent value means that the record has been removed.
template <class Record>
using Updates = std::map<std::string, std::optional<Record>>;

// A project, a user and an idempotency key, which together identify a request.
using RequestKey = std::tuple<std::string, std::string, std::string>;

// The writes of one step of the control loop. They are committed in one transaction.
struct Changes {
  std::vector<std::shared_ptr<const Submission>> submissions;  // Submissions that are new or were applied again.
  std::vector<std::pair<RunId, RunState>> runs;
  std::vector<Attempt> attempts;
  std::vector<Node> nodes;
  std::vector<Event> events;
  std::vector<std::string> removed_nodes;
  std::vector<ProjectRecord> projects;
  std::vector<RecentUse> uses;
  Updates<FleetRecord> fleets;
  Updates<Instance> instances;
  Updates<VolumeRecord> volumes;
  std::vector<std::string> revoked_nodes;   // The nodes whose tokens are to be revoked.
  std::map<RequestKey, RunId> update_keys;  // The requests that have updated a run.
  Time at;

  bool empty() const {
    return runs.empty() && nodes.empty() && events.empty() && projects.empty() && fleets.empty() && instances.empty() &&
           volumes.empty() && update_keys.empty();
  }
};

}  // namespace inspan
