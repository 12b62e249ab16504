// What a supervisor keeps out of all that it writes to the node's disk.
#pragma once

#include "agent/attempt/folder.h"
#include "base/text/masking.h"

namespace inspan::supervisor {

// These are the project's secrets that the job was given, its registry's password, its peers' secret, and the variables
// that are named as credentials are.
Secrets secrets_of(const attempt::Job& job);

Progress masked(const Secrets& secrets, Progress progress);

}  // namespace inspan::supervisor
