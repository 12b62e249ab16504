// Placement, which chooses nodes for all the jobs of a run or for none. Nothing here allocates anything.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "core/scheduler/placement/fit.h"
#include "core/scheduler/placement/node_access.h"
#include "core/scheduler/placement/packing_score.h"

namespace inspan::scheduler {

// The node that has been chosen for one job, and what the job would take there.
struct NodeFit {
  NodeId node;
  Use use;
  double score = 0;              // The lower score is the better.
  double cost = 0;               // The cost of displacing those runs, which counts before the score.
  std::vector<RunId> displaced;  // The runs that must leave first.
};

using NodeFits = std::vector<NodeFit>;  // A run has one fit for each job, in the order of its jobs.

Load load_of(const NodeFits& node_fits);

// Places the run in room that is free now.
std::optional<NodeFits> place(const NodeIndex& node_index, const WorkloadMix& mix, const Demand& demand,
                              const NodeAccess& access);

// How a run may get room that other runs have: by evicting them or, for a reservation, by waiting for them.
struct DisplacementRules {
  std::function<std::optional<double>(const Allocation&)> price;  // These two are as in VictimRules.
  std::function<bool(const Allocation&)> is_gone;
  // When the run waits, the prices of allocations with time limits do not add up. The highest counts.
  bool by_waiting = false;
  // A run with a range of nodes displaces only these runs to get more than its least.
  std::set<RunId> expendable;
};

// Places the run where displacing others costs the least, with as few GPUs as it accepts.
std::optional<NodeFits> place_displacing(const NodeIndex& node_index, const WorkloadMix& mix, const Demand& demand,
                                         const NodeAccess& access, const DisplacementRules& displacing);

// Returns what is added to a node's score, so that the cluster's own machines go before rented ones, and rented ones in
// use before empty ones. For a job that takes no GPU, nodes without GPUs go first too.
double node_preference_cost(const NodeKind& kind, bool is_empty, bool takes_gpus);

// Returns the kinds of node on which some job of the run fits when a node is empty, CPU and memory aside.
KindMask kinds_for(const NodeIndex& node_index, const Demand& demand);

}  // namespace inspan::scheduler
