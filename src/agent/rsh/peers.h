// Connects to another job of the run that this process is part of.
#pragma once

#include <string>

#include "base/os/file.h"

namespace inspan::rsh {

// Returns a socket that is ready for a session with the job that has this address or rank. The call waits for a job
// that has not started yet.
Result<os::Fd> connect_to_peer(const std::string& host);

}  // namespace inspan::rsh
