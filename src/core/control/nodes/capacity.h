// How each node's capacity is divided just now, and the largest runs that the cluster could start.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/control/state.h"
#include "core/model/usage.h"

namespace inspan::control {

// Returns the division of each node's capacity, by node name.
std::map<std::string, NodeCapacity> node_capacities(const State& state);

// The largest runs that could start now on one GPU model.
struct LargestFit {
  std::string gpu;  // The GPU model.
  // The most GPUs that a run could get on one node.
  int on_one_node = 0;
  int nodes = 0;  // The nodes of the run with the most GPUs in all, which has `each` GPUs on each node.
  int each = 0;
};

// Returns an entry for each GPU model on which a run could start that differs from `like` only in its GPUs and nodes.
// The largest is first.
std::vector<LargestFit> largest_runs(const scheduler::Scheduler& scheduler, Submission like, Time now);

}  // namespace inspan::control
