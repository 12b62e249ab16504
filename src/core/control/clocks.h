// Keeps a wrong clock, on the server or on a node, from doing lasting harm to the core's times.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// The server's clock has been set forward, or back if `step` is negative. Waits keep the length that they had left.
// After a long step the caller also restores the state from the store, which starts every other timer afresh.
void on_clock_step(State& state, Duration step, Time now);

// For what comes from the store: brings back the times that only a clock that was ahead can have written. Gives whether
// there were any.
bool mend_future_times(Run& run, const Settings& settings, Time now);
bool mend_future_times(Rental& rental, Time now);

// A node's account of an attempt, with any time that cannot be right on the server's clock moved to where it can.
Progress on_server_clock(Progress progress, const Attempt& attempt, Time now);

}  // namespace inspan::control
