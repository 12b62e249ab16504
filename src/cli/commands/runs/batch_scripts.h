// Warns about scripts that were written for Slurm, PBS or LSF, whose directives are only comments to inspan.
#pragma once

#include <string>

#include "base/types/result.h"
#include "core/model/spec.h"

namespace inspan::cli {

// Looks at the run's commands, and at the scripts on this machine that they start.
void note_batch_directives(const RunSpec& spec);

// Fails, with the command to use instead, if a file that should be a task's is such a script.
Result<> refuse_batch_script(const std::string& path);

}  // namespace inspan::cli
