// The job's end of the file transfer protocol in protocol/bundle/wire.h.
#pragma once

#include "base/os/file.h"

namespace inspan::bundle {

// Writes or reads the files that the supervisor asks for over the socket. It runs in a process that has the job's
// rights and view of the machine, and returns that process's exit code.
int serve(os::Fd socket);

}  // namespace inspan::bundle
