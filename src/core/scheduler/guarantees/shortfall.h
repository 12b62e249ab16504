// What becomes of guarantees when the hardware does not cover them, because a node is out or a new guarantee finds its
// GPUs occupied. Nothing is killed. The oldest cells are served first.
#pragma once

#include <string>
#include <vector>

#include "core/scheduler/guarantees/cells.h"

namespace inspan::scheduler {

// Reconciles a node class's cells with its hardware. It decides which members are owed, binds those that
// non-preemptible work obstructs so that no more moves in, and makes the usable members ready.
//
// Returns a member that has lost its node or a GPU, if there is spare hardware for it. The caller must then vacate that
// member, and call again.
std::optional<MemberId> reconcile_cells(Cells& cells, Pool& cluster, NodeClassId node_class);

// How many of a project's guaranteed GPUs it cannot use now, and why.
struct Shortfall {
  MilliGpus gpus;
  std::vector<std::string> causes;
};
Shortfall shortfall_of(const Cells& cells, const Pool& cluster, ProjectId project_id);

}  // namespace inspan::scheduler
