// The job's end of moving files.
#pragma once

#include "base/os/file.h"

namespace inspan::bundle {

// Writes or reads the files that the socket's other end asks for, in a process that runs as the job does. Gives its
// exit code.
int serve(os::Fd socket);

}  // namespace inspan::bundle
