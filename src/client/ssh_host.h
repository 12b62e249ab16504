// Makes `ssh RUN` work on this machine.
#pragma once

#include "base/types/result.h"
#include "protocol/api/runs.h"

namespace inspan::cli {

// Writes a host of its own for OpenSSH, has ~/.ssh/config include it, and prints how to get in.
Result<> set_up_ssh(const api::RunView& run);

}  // namespace inspan::cli
