// What becomes of each node's capacity just now, and the largest runs that it could start.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/control/state.h"
#include "core/model/usage.h"

namespace inspan::control {

std::map<std::string, NodeCapacity> standings_of(const State& state);

struct Opening {
  std::string gpu;  // the model
  int on_one_node = 0;
  int nodes = 0;  // of the largest run in all, which has `each` GPUs on each
  int each = 0;
};

// For each model of which a run like that one, but for its GPUs and nodes, could start on any. The largest is first.
std::vector<Opening> largest_runs(const scheduler::Scheduler& scheduler, Submission like, Time now);

}  // namespace inspan::control
