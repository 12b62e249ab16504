// What passes between the control core and the store.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "core/model/event.h"
#include "core/model/node.h"
#include "core/model/rental.h"
#include "core/model/run.h"
#include "core/model/terms.h"

namespace inspan {

// All that a server needs to carry on.
struct Snapshot {
  RunId next_run = 1;
  std::vector<Run> live_runs;
  std::vector<Node> nodes;
  std::vector<ProjectRecord> projects;
  std::vector<RecentUse> uses;
  std::vector<FleetRecord> fleets;
  std::vector<Rental> rentals;
  std::vector<VolumeRecord> volumes;
};

// By key. One that is absent has been removed.
template <class Record>
using Updates = std::map<std::string, std::optional<Record>>;

// Committed together or not at all.
struct Changes {
  std::vector<std::shared_ptr<const Submission>> submissions;  // new, or applied again
  std::vector<std::pair<RunId, RunState>> runs;
  std::vector<Attempt> attempts;
  std::vector<Node> nodes;
  std::vector<Event> events;
  std::vector<std::string> removed_nodes;
  std::vector<ProjectRecord> projects;
  std::vector<RecentUse> uses;
  Updates<FleetRecord> fleets;
  Updates<Rental> rentals;
  Updates<VolumeRecord> volumes;
  std::vector<std::string> revoked_nodes;  // whose tokens go
  Time at;

  bool empty() const {
    return runs.empty() && nodes.empty() && events.empty() && projects.empty() && fleets.empty() && rentals.empty() &&
           volumes.empty();
  }
};

}  // namespace inspan
