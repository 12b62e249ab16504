// The story of a run's attempts, and how much of their time was useful.
#pragma once

#include "core/model/run.h"

namespace inspan::control {

// Adds the attempt that has just ended with this outcome to the run's story. Call it once its snapshots are settled.
void add_to_history(Run& run, const Outcome& verdict);

}  // namespace inspan::control
