// Warns about scripts that were written for Slurm, PBS or LSF, whose directives are only comments to inspan.
#pragma once

#include <string>

#include "base/types/result.h"
#include "core/model/spec.h"

namespace inspan::cli {

// Warns of directives in the run's commands, and in the scripts on this machine that those commands start.
void note_batch_directives(const RunSpec& spec);

// Fails, and suggests the command to use instead, if a file that should be a task file is such a script.
Result<> refuse_batch_script(const std::string& path);

}  // namespace inspan::cli
