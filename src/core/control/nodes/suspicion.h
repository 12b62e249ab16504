// Finds the nodes that pass every check and still fail the gangs that join them, as one with a bad network card does.
//
// Most gangs fail through their own bugs, so a node is suspected only once three programs, of at least two users, have
// failed first on it. A program is one user's commands, however often they are tried or submitted. A program that fails
// in the same way on another node accuses no node.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Counts the end of a gang's attempt for or against its nodes. Call it once the run is finished or back in the queue.
void judge_nodes_of_gang(State& state, const Run& run, const Outcome& verdict, Time now);

}  // namespace inspan::control
