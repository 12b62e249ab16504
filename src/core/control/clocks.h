// Keeps a wrong clock, on the server or on a node, from doing lasting harm to the times in the state.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Handles a step of the server's clock: forward, or back if `step` is negative. Waits keep the length that they had
// left. After a long step the caller also restores the state from the store, which starts every other timer afresh.
void on_clock_step(State& state, Duration step, Time now);

// Pulls back those times in a stored record that only a clock that was ahead can have written. Returns whether there
// were any.
bool clamp_future_times(Run& run, const Settings& settings, Time now);
bool clamp_future_times(Instance& instance, Time now);

// Returns a node's report on an attempt, with each time that cannot be right on the server's clock moved to where it
// can.
Progress correct_clock_skew(Progress progress, const Attempt& attempt, Time now);

}  // namespace inspan::control
