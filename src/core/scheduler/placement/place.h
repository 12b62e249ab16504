// Placement, which chooses nodes for all the jobs of a run or for none. Nothing here allocates anything.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/scheduler/placement/access.h"
#include "core/scheduler/placement/fit.h"
#include "core/scheduler/placement/packing_score.h"

namespace inspan::scheduler {

// The node that has been chosen for one job, and what the job would take there.
struct Spot {
  NodeId node = 0;
  Use use;
  double score = 0;  // The lower score is the better.
  double cost = 0;  // The cost of displacing those runs, which counts before the score.
  std::vector<RunId> displaced;  // The runs that must leave first.
};

using Spots = std::vector<Spot>;  // A run has one fit for each job, in the order of its jobs.

Load load_of(const Spots& spots);

// Places the run in room that is free now.
std::optional<Spots> place(const Books& books, const Mix& mix, const Demand& demand, const Access& access);

// How a run may get room that other runs have: by evicting them or, for a reservation, by waiting for them.
struct Displacing {
  std::function<std::optional<double>(const Tenant&)> price;  // These two are as in VictimRules.
  std::function<bool(const Tenant&)> is_gone;
  // When the run waits, the prices of allocations with time limits do not add up. The highest counts.
  bool by_waiting = false;
};

// Places the run where displacing others costs the least, with as few GPUs as it accepts.
std::optional<Spots> place_displacing(const Books& books, const Mix& mix, const Demand& demand, const Access& access,
                                      const Displacing& displacing);

// Returns what is added to a node's score, so that the cluster's own machines go before rented ones, and rented ones in
// use before empty ones. For a job that takes no GPU, nodes without GPUs go first too.
double cost_of_keeping(const Kind& kind, bool is_empty, bool takes_gpus);

// Returns the kinds of node on which some job of the run fits when a node is empty, CPU and memory aside.
KindMask kinds_for(const Books& books, const Demand& demand);

}  // namespace inspan::scheduler
