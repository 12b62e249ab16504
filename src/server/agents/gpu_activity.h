// Checks the figures of GPU activity, power and temperature that an agent passes on from its driver.
#pragma once

#include "protocol/api/link.h"

namespace inspan::server {

// Removes each figure that no GPU could give, so that it reads as not measured. Refusing the whole message instead
// would cut off a healthy node for as long as its driver answers nonsense.
void drop_impossible_activity(api::FromAgent& message);

}  // namespace inspan::server
