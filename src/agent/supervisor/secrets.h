// Finds the secrets that a supervisor masks in all that it writes to the node's disk.
#pragma once

#include "agent/attempt/folder.h"
#include "base/text/masking.h"

namespace inspan::supervisor {

// Returns the project's secrets that the job was given, its registry's password, its peers' secret, and the values of
// variables that look like credentials.
SecretMatcher secrets_of(const attempt::Job& job);

Progress masked(const SecretMatcher& secrets, Progress progress);

}  // namespace inspan::supervisor
