// Validates agents' messages, so that impossible values never reach the core or the store.
#pragma once

#include "protocol/api/link.h"

namespace inspan::server {

// Clamps a message to the bounds of protocol/api/bounds.h, so that one bad record cannot silence its node. It refuses
// only what no real agent sends: a message with no part or with several, a machine that cannot exist, or a misplaced
// piece of log.
Result<> validate_message(api::FromAgent& message, Time now);

}  // namespace inspan::server
