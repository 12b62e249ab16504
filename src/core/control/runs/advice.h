// What a finished run could have asked for instead, going by its own peaks, and whether a run puts its GPUs to work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"

namespace inspan::control {

// None unless it would matter, and none for a run that failed or was too short to tell.
std::vector<std::string> advice_for(const Run& run);

// Whether `gpu`, which is one of those in `used`, was measured for long enough and had low SM activity.
bool was_hardly_working(const GpuSample& gpu, const Sample& used);

// Names the GPUs that were hardly working, if any were. `uses` has at most one sample for each of the run's jobs.
std::optional<std::string> sm_advice(const Run& run, const std::vector<Sample>& uses);

}  // namespace inspan::control
