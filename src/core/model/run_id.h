// The id of a run. It has a header of its own because nearly every record refers to a run.
#pragma once

#include "base/types/id.h"

namespace inspan {

// The server numbers runs in the order in which it accepts them.
using RunId = SerialId<struct RunTag>;

// No run that the server accepts has a higher id. The ids above it are for runs that exist only in a plan.
inline constexpr RunId kMaxRunId(INT64_MAX / 2);

}  // namespace inspan
