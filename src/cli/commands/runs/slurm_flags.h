// Tells people who type one of Slurm's flags what to write instead.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "config/schema/flag.h"

namespace inspan::cli {

// These two functions serve as `flags::Command::hint_for_flag`. The first knows the flags of sbatch and srun, and the
// second those of squeue, sacct and scancel.
std::optional<std::string> hint_for_sbatch_flag(const std::vector<std::string>& words);
std::optional<std::string> hint_for_squeue_flag(const std::vector<std::string>& words);

// Fails if a flag that Slurm has too, with another meaning, has a value that makes sense only there.
Result<> refuse_slurm_values(const config::FlagValues& values);

}  // namespace inspan::cli
