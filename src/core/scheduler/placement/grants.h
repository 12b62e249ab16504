// Converts between a `Use`, which is what the node index keeps of a job, and the `Grant` that everyone else sees.
#pragma once

#include "core/model/grant.h"
#include "core/scheduler/placement/fit.h"

namespace inspan::scheduler {

// Returns the grant, with its reasons. `sized_on` is where the amounts were worked out: the node itself, or the job's
// cell.
Grant grant_of(const Demand& demand, const DemandPart& part, const Use& use, const Node& node, const Node& sized_on);

// Returns what a grant takes of the node, without the GPUs that the node no longer has.
Use use_of(const Grant& grant, const Node& node);

}  // namespace inspan::scheduler
