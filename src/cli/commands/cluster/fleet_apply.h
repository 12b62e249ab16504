// Applies the file of an SSH fleet, by installing, updating and removing the agents on its hosts.
#pragma once

#include "cli/imports.h"
#include "core/model/fleet.h"
#include "term/prompt.h"

namespace inspan::cli {

// Shows the plan, asks, changes the hosts in parallel, and returns the exit code. A fleet with no hosts is deleted.
Result<int> apply_fleet(Client& client, const FleetSpec& fleet, const ConfirmOptions& confirm_options);

}  // namespace inspan::cli
