// What becomes of a run that a node did not start, and which nodes a run keeps off.
//
// A run whose start failed because of its node goes back in the queue at once, with no need of `retry`. It is barred
// from a node that does not suit it, and from one that has failed it twice with no fault to show for it. It fails when
// no node is left, or after a bounded number of tries.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// What the run asks of the scheduler, with the nodes that it keeps off.
scheduler::Request request_of(const Run& run);

// The run goes to that node again only if no other has room.
void avoid_node(Run& run, const std::string& node);

// For an attempt that has just ended, in whatever way.
void note_failed_start(State& state, Run& run, const Attempt& attempt, Time now);

// For an attempt that has just started.
void note_start(State& state, Run& run, const Attempt& attempt, Time now);

// For a verdict of `Setback::node`. It becomes one of `Setback::error` if the run is not to go elsewhere.
Verdict judge_failed_start(const State& state, Run& run, Verdict verdict);

}  // namespace inspan::control
