// Makes a fleet's hosts what its file says.
#pragma once

#include "cli/asking.h"
#include "cli/client.h"
#include "model/fleet.h"

namespace inspan::cli {

// Shows the plan, asks, works on all hosts at once, and gives the exit code. A fleet with no hosts is deleted.
Result<int> apply_fleet(Client& client, const FleetSpec& fleet, const Asking& asking);

}  // namespace inspan::cli
