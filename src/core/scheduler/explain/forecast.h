// Forecasts of what would happen, which are found by letting a copy of the scheduler do it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

// What submitting the run would do now.
struct Preview {
  bool admitted = false;
  std::vector<Placement> placements;  // The placements now or, if the run must wait, on the empty cluster.
  std::vector<RunId> victims;
};

// Submits the run to the sandbox, and leaves it there so that it can be asked about.
Preview preview(Scheduler& sandbox, Request request, Time now);

// Returns when the run would start if every run goes on to its max_duration and no other comes, or nothing if that
// would never start it. An evicted run takes `grace` to leave.
std::optional<Time> estimate_start(Scheduler sandbox, RunId run, Time now, Duration grace);

// Returns changes to the run, each of which alone would start it now. The smallest is first.
std::vector<std::string> changes_that_start(const Scheduler& scheduler, RunId run, Time now);

// A run's position, from 1. It is in the project's queue if the project's cells can hold the run, and otherwise in the
// cluster's.
struct Position {
  std::size_t place = 0;
  std::size_t of = 0;
  bool guaranteed = false;
};
std::optional<Position> position_of(const Scheduler& scheduler, RunId run, Time now);

// Returns the first `most` runs of the cluster's queue.
std::vector<RunId> first_waiting(const Scheduler& scheduler, std::size_t most, Time now);

// One user's runs on the nodes that a waiting run could use.
struct Holder {
  OwnerId owner;
  Load load;
  std::vector<RunId> runs;  // The runs, the soonest to end first.
  std::optional<Time> first_end;
};
std::vector<Holder> holders_against(const Scheduler& scheduler, RunId run);

}  // namespace inspan::scheduler
