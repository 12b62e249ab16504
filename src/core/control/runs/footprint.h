// Estimates how much of the server's memory an unfinished run takes.
#pragma once

#include "core/model/run.h"

namespace inspan::control {

// Returns the estimate, which includes the run's entries in the state's indexes and in the scheduler, but not its
// attempts.
Bytes footprint_of(const Submission& submission);
Bytes footprint_of(const Revision& revision);

}  // namespace inspan::control
