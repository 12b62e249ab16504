// Turns a grant into the limits of a job's cgroup, with the device files that the job may and may not open.
#pragma once

#include "agent/cgroups/cgroups.h"
#include "core/model/grant.h"

namespace inspan::agent {

// Returns the limits for a grant. Fails if a granted GPU is no longer there.
Result<cgroups::Limits> limits_of(const Grant& grant, const Hardware& hardware);

}  // namespace inspan::agent
