// Codecs for the files and repositories that are sent to a job, and for the outputs and checkpoints that come back.
#pragma once

#include <string>
#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

extern const Codec<std::vector<FileMapping>> kFiles;
extern const Codec<std::vector<Repo>> kRepos;

// Applies --repo, whose values take the place of the file's `repos`. A local path starts from the current folder.
Result<> apply_repos(const Field& values, const FlagValues& all, RunSpec& spec);

// Returns the row for `outputs`, which fills in both `outputs` and `optional_outputs` of the spec.
Row<RunSpec> outputs_row();

Row<RunSpec> checkpoint_row();

}  // namespace inspan::config
