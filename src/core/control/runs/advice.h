// Right-sizing advice: what a finished run could have requested instead, going by its own peaks, and whether a run puts
// its GPUs to work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"

namespace inspan::control {

// Returns the advice that would matter. A run that failed, or was too short to judge, gets none.
std::vector<std::string> advice_for(const Run& run);

// Returns whether `gpu`, which is one of the GPUs in `used`, was measured for long enough and had low SM activity.
bool had_low_sm_activity(const GpuSample& gpu, const Sample& used);

// Returns advice on the GPUs that had low SM activity, if any did. `uses` has at most one sample for each of the run's
// jobs.
std::optional<std::string> sm_advice(const Run& run, const std::vector<Sample>& uses);

}  // namespace inspan::control
