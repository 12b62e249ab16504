// Chooses nodes for all the jobs of a run, or for none. Nothing here books anything.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/scheduler/placement/access.h"
#include "core/scheduler/placement/fit.h"
#include "core/scheduler/placement/packing_score.h"

namespace inspan::scheduler {

struct Spot {
  NodeId node = 0;
  Use use;
  double score = 0;              // the lower the better
  double cost = 0;               // of displacing those runs, which counts before anything else
  std::vector<RunId> displaced;  // that must leave first
};

using Spots = std::vector<Spot>;  // by job

Load load_of(const Spots& spots);

// In room that is free now.
std::optional<Spots> place(const Books& books, const Mix& mix, const Demand& demand, const Access& access);

// How a run may get room that other runs have.
struct Displacing {
  std::function<std::optional<double>(const Tenant&)> price;  // as in Clearing
  std::function<bool(const Tenant&)> is_gone;
  bool by_waiting = false;  // the prices of tenants with time limits then do not add up: the highest counts
};

// With as few GPUs as it accepts, where displacing costs the least.
std::optional<Spots> place_displacing(const Books& books, const Mix& mix, const Demand& demand, const Access& access,
                                      const Displacing& displacing);

// Added to a node's score: machines that the group has go before rented ones, and those that are in use before the
// rest. For a job that takes no GPU, so do those that have none.
double cost_of_keeping(const Kind& kind, bool is_empty, bool takes_gpus);

// The kinds on which some job of the run fits when a node is empty, CPU and memory aside.
KindMask kinds_for(const Books& books, const Demand& demand);

}  // namespace inspan::scheduler
