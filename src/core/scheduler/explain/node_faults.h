// Explains a wait by the faults of nodes that would otherwise suit the run.
#pragma once

#include <string>
#include <vector>

#include "core/scheduler/explain/explain.h"

namespace inspan::scheduler {

// Adds blockers that name a few such nodes. They go before the first blocker if that only says that nodes take no work.
void add_node_faults(const Pool& cluster, const Demand& demand, std::vector<Blocker>& blockers);

std::string why_no_containers(const Node& node);

}  // namespace inspan::scheduler
