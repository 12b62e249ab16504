// Keeps a job from opening the GPUs that it was not granted.
#pragma once

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// Denies a newly made group the GPUs that it was not granted. The driver's control devices, and all other devices, stay
// as they were.
Result<> restrict_gpus(const Group& group, const Limits& limits);

// Returns whether a v1 group has a list of allowed devices in which a wildcard covers the GPUs. The kernel then accepts
// the denial of one GPU and ignores it.
bool gpus_allowed_by_wildcard(const Group& group);

}  // namespace inspan::cgroups
