// Says what a pool's nodes lack for a run, whoever else is waiting.
#pragma once

#include <string>

#include "core/scheduler/explain/explain.h"

namespace inspan::scheduler {

// Explains why the nodes cannot hold the run even when empty. `whole` is what to call them together.
std::string why_unfit(const NodeIndex& empty_index, const Demand& demand, std::string_view whole);

// Explains why the pool's free room cannot hold the run.
Blocker why_no_room(const Pool& pool, const Demand& demand);

// Returns the shortage on the ready node that comes nearest to holding the run's first job without doing so.
std::optional<Shortage> nearest_shortage(const NodeIndex& node_index, const Demand& demand);

}  // namespace inspan::scheduler
