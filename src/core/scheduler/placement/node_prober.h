// Tries one job on one node and scores it there, and declares the two searches that are built on that.
#pragma once

#include "core/scheduler/placement/place.h"

namespace inspan::scheduler {

struct NodeProber {
  const NodeIndex& node_index;
  const WorkloadMix& mix;
  // Without rules for displacing, only free room counts.
  const DisplacementRules* displacing = nullptr;

  // Returns the job's fit on the node, if it has one. `chosen` are the run's other jobs, whose displaced runs leave
  // anyway.
  std::optional<NodeFit> probe(const JobToFit& job, const Node& node, GpuMask suited, const NodeAccess& access,
                               const NodeFits& chosen = {}) const;
};

// Finds a node for one job, in free room. It looks at the few most promising nodes, and at more only while none of them
// fits.
std::optional<NodeFit> search(const NodeProber& prober, const Demand& demand, const NodeAccess& access);

// Finds nodes for a run with any number of jobs. It looks at every node that might do.
std::optional<NodeFits> search_gang(const NodeProber& prober, const Demand& demand, const NodeAccess& access);

}  // namespace inspan::scheduler
