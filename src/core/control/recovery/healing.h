// Healing, which gets a gang or a run with a `checkpoint` going again after a fault. From the fault until its next
// attempt is placed, the run's healthy nodes are held for it, and it goes ahead of the queue for what it lacks.
//
// A run that is evicted or reaches its time limit does not heal, since it is then other runs' turn. It only prefers the
// nodes that have its files.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// This is long enough to rent a replacement. After it the nodes go to other work, and the run keeps only its place.
inline constexpr Duration kHoldLength = std::chrono::minutes(15);

// Returns whether this kind of run heals at all.
bool heals(const Run& run);

// Starts the healing of a run that goes back to the queue with this outcome, if the outcome calls for that.
void begin_healing(State& state, Run& run, const Outcome& verdict, Time now);

// Adds to the run's demand what it needs to come back: its place ahead of the queue, and the nodes that it prefers.
void add_recovery_wishes(const Run& run, scheduler::Demand& demand);
bool has_recovery_wishes(const Run& run);

// Tells the scheduler which nodes are to be held for the run now. Call it after any change to the run, before the
// scheduler next decides.
void update_hold(State& state, const Run& run, Time now);

}  // namespace inspan::control
