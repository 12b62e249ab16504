// Applies a project's policy to its runs.
#pragma once

#include "base/types/result.h"
#include "core/model/project_policy.h"

namespace inspan::control {

// Fills in the project's defaults. Fails if the run asks for a longer `max_duration` than the project allows.
Result<> apply_project_policy(const ProjectPolicy& policy, RunSpec& spec);

}  // namespace inspan::control
