// Keeps an agent's nonsense away from the books.
#pragma once

#include "protocol/api/link.h"

namespace inspan::server {

// Brings a message within the bounds of protocol/api/bounds.h, so that one bad record cannot silence its node. It
// refuses only what no agent sends: a message with no part or with several, a machine that cannot exist, or a misplaced
// piece of log.
Result<> make_plausible(api::FromAgent& message, Time now);

}  // namespace inspan::server
