// Finds the next run of a pool that can be placed.
#pragma once

#include <functional>

#include "core/scheduler/pool.h"

namespace inspan::scheduler {

struct Proposal {
  RunId run = 0;
  Spots spots;
};

// The last word on a proposal: a node of it that cannot be used after all, if there is one.
using Veto = std::function<std::optional<NodeId>(const Proposal&)>;

// The caller must take the run out of the queue and book it before it asks again. Absent ends the pass: no waiting run
// fits until something changes.
std::optional<Proposal> next_proposal(Pool& pool, const Teams& teams, Time now, const Veto& veto);

}  // namespace inspan::scheduler
