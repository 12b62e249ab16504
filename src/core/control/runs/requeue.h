// What becomes of a run whose attempts are all over: it ends, or it goes back to the queue.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Ends the run or puts it back in the queue. None of its attempts may be live.
void finish_or_requeue(State& state, Run& run, Time now);

}  // namespace inspan::control
