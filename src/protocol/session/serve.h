// The job's end of a session, which runs a command, serves SFTP, or connects to a port of the job.
#pragma once

#include "base/os/file.h"

namespace inspan::session {

// Reads one request from the socket and carries it out. It runs in a process that has the job's rights and view of the
// machine, and returns that process's exit code.
int serve(os::Fd socket);

}  // namespace inspan::session
