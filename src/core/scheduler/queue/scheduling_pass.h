// The scheduling pass, which goes through a pool's queue in order and finds the next run that can be placed.
#pragma once

#include <functional>

#include "core/scheduler/pool.h"

namespace inspan::scheduler {

// A run, and the nodes that the pass has found for its jobs.
struct Proposal {
  RunId run;
  NodeFits node_fits;
};

// A last check of a proposal by the caller. It returns a node of the proposal that cannot be used after all, if there
// is one, and the pass then tries the run without that node.
using Veto = std::function<std::optional<NodeId>(const Proposal&)>;

// Returns the next run that fits. The caller must dequeue the run and allocate its room before calling again. An empty
// result ends the pass: no waiting run fits until something changes.
std::optional<Proposal> next_proposal(Pool& pool, const ProjectTable& projects, Time now, const Veto& veto);

}  // namespace inspan::scheduler
