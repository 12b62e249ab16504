// Reaches another job of the run that this process is part of.
#pragma once

#include <string>

#include "base/os/file.h"

namespace inspan::rsh {

// By its address or its rank. Waits for a job that has not started, and gives a socket that is ready for a session.
Result<os::Fd> reach_peer(const std::string& host);

}  // namespace inspan::rsh
