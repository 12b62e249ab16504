// The job's end of a session.
#pragma once

#include "base/os/file.h"

namespace inspan::session {

// Reads a request from the socket and carries it out, in a process that runs as the job does. Gives its exit code.
int serve(os::Fd socket);

}  // namespace inspan::session
