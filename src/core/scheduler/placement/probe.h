// Tries one job on one node, and scores it there.
#pragma once

#include "core/scheduler/placement/place.h"

namespace inspan::scheduler {

struct Prober {
  const Books& books;
  const Mix& mix;
  const Displacing* displacing = nullptr;

  // `chosen` are the run's other jobs, whose displaced runs leave anyway.
  std::optional<Spot> probe(const Job& job, const Node& node, GpuMask suited, const Access& access,
                            const Spots& chosen = {}) const;
};

// For one job, in free room: looks at the few most promising nodes, and at more only while none of them fits.
std::optional<Spot> search(const Prober& prober, const Demand& demand, const Access& access);

// For any run: looks at every node that might do.
std::optional<Spots> gather(const Prober& prober, const Demand& demand, const Access& access);

}  // namespace inspan::scheduler
