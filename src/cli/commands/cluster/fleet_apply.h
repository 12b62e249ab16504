// Makes a fleet's hosts what its file says.
#pragma once

#include "client/client.h"
#include "core/model/fleet.h"
#include "term/prompt.h"

namespace inspan::cli {

// Shows the plan, asks, works on all hosts at once, and gives the exit code. A fleet with no hosts is deleted.
Result<int> apply_fleet(Client& client, const FleetSpec& fleet, const Asking& asking);

}  // namespace inspan::cli
