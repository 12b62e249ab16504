// Waits for the rollout of a service that has been applied, until the new version serves or has been abandoned.
#pragma once

#include "cli/imports.h"

namespace inspan::cli {

Result<int> await_rollout(Client& client, api::RunView run, bool json);

}  // namespace inspan::cli
