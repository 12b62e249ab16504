// Stays with a service that has been applied, until its version serves or has been given up.
#pragma once

#include "client/client.h"

namespace inspan::cli {

Result<int> await_rollout(Client& client, api::RunView run, bool json);

}  // namespace inspan::cli
