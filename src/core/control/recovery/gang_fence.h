// The server's side of a gang's fence, which lets it give up a dead node's job in seconds. core/policy/gang_fence.h has
// the node's side.
//
// A fenced job freezes once it has lost both the server and a peer that it watches, and only the server can thaw it.
// Job 0 watches every other job, and they watch job 0. So the server gives a job up in two steps:
//   1. The job's node is silent, and a peer says that it cannot reach the job either. The run is then interrupted, and
//      its other jobs leave the gang, which means that they answer no more heartbeats.
//   2. `kFenceWait` has passed since a watched peer left and since the node fell silent. The job is now surely frozen.
// The first step only decides when to restart. Safety rests on the second alone.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Marks the run's new attempts as fenced, if it is a gang and all its jobs have leases on nodes that can fence them.
void set_fences(State& state, Run& run);

// Notes when a job has left its gang. Call it after each change of an attempt's progress.
void note_departure(Run& run, const Attempt& attempt, Time now);

// Takes whichever of the two steps is due for the run, and sets a timer for the next.
void review_fences(State& state, Run& run, Time now);
// Does that for each run with a job on the node.
void review_fences_on(State& state, const NodeState& node, Time now);

// Returns whether the attempt may be running on its silent node, on the word of a peer that has the server.
bool may_be_vouched_for(const State& state, const Run& run, const Attempt& attempt);

}  // namespace inspan::control
