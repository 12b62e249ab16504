// Gives each run on nodes with NVLink between them an IMEX channel, through which only its own jobs share GPU memory.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Gives a channel to a run whose attempts have just been made. The channel is one that no live run has, while there is
// one.
void allocate_imex_channel(const State& state, Run& run);

}  // namespace inspan::control
