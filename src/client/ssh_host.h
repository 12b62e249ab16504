// Makes `ssh RUN` work on this machine.
#pragma once

#include "base/types/result.h"
#include "protocol/api/runs.h"

namespace inspan::client {

// Writes an OpenSSH Host entry for the run to a file of its own, makes ~/.ssh/config include that file, and prints how
// to log in.
Result<> set_up_ssh(const api::RunView& run);

}  // namespace inspan::client
