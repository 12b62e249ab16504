// Tries one job on one node and scores it there, and declares the two searches that are built on that.
#pragma once

#include "core/scheduler/placement/place.h"

namespace inspan::scheduler {

struct Prober {
  const Books& books;
  const Mix& mix;
  // Without rules for displacing, only free room counts.
  const Displacing* displacing = nullptr;

  // Returns the job's fit on the node, if it has one. `chosen` are the run's other jobs, whose displaced runs leave
  // anyway.
  std::optional<Spot> probe(const Job& job, const Node& node, GpuMask suited, const Access& access,
                            const Spots& chosen = {}) const;
};

// Finds a node for one job, in free room. It looks at the few most promising nodes, and at more only while none of them
// fits.
std::optional<Spot> search(const Prober& prober, const Demand& demand, const Access& access);

// Finds nodes for a run with any number of jobs. It looks at every node that might do.
std::optional<Spots> gather(const Prober& prober, const Demand& demand, const Access& access);

}  // namespace inspan::scheduler
