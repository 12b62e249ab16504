// Cell binding, which takes a run that a project's cells have admitted onto real hardware. It evicts as little
// preemptible work as it can.
#pragma once

#include <tl/expected.hpp>

#include "core/model/grant.h"
#include "core/scheduler/guarantees/cells.h"

namespace inspan::scheduler {

// Where one guaranteed job goes.
struct BoundFit {
  NodeFit node_fit;  // The job's fit on the real node.
  CellBinding binding;
};

// Binds the members that are not yet bound, and returns where each job goes. A member may have no room after all, as
// where a port is taken or the guarantee is short. The function then undoes its bindings, and returns that member's
// node in the project's pool.
tl::expected<std::vector<BoundFit>, NodeId> bind_to_hardware(Cells& cells, Pool& cluster, ProjectId project_id,
                                                             const Demand& demand, const NodeFits& node_fits, Time now);

}  // namespace inspan::scheduler
