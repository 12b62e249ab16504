// Reads a project's file, which has its guarantees and limits.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "core/model/project_policy.h"

namespace inspan::config {

extern const Codec<ProjectPolicy> kProject;

// Reads one project from each field. No two projects may have the same name.
Result<std::vector<ProjectPolicy>> read_projects(const std::vector<Field>& roots);

}  // namespace inspan::config
