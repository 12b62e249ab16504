// What becomes of a run that a node did not start, and which nodes a run avoids.
//
// A run whose start failed because of its node goes back in the queue at once, with no need of `retry`. The run is
// barred from a node that does not suit it, and from a node that has failed it twice without reporting a fault. The run
// fails when no node is left, or after a bounded number of tries.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Returns the run's request to the scheduler, with the nodes that it is barred from or avoids.
scheduler::Request request_of(const Run& run);

// Makes the run go to that node again only if no other has room.
void avoid_node(Run& run, const std::string& node);

// Records the failure if the attempt did not start because of its node. Called for every attempt that has just ended.
void note_failed_start(State& state, Run& run, const Attempt& attempt, Time now);

// Clears the failed starts of the node and of the run. Called for every attempt that has just started.
void note_start(State& state, Run& run, const Attempt& attempt, Time now);

// Decides whether a run with `RetryCause::node` may try another node. If not, the cause becomes `RetryCause::error`.
Outcome judge_failed_start(const State& state, Run& run, Outcome verdict);

}  // namespace inspan::control
