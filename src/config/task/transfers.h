// The fields that name what goes to a job and what comes back.
#pragma once

#include <string>
#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

extern const Codec<std::vector<FileMapping>> kFiles;
extern const Codec<std::vector<Repo>> kRepos;

// It fills in both `outputs` and `optional_outputs`.
Row<RunSpec> outputs_row();

}  // namespace inspan::config
