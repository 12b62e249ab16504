// The part of `inspan doctor` that runs the agent's self-test on each NVIDIA GPU that nobody is using.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/gpu_helper/monitor.h"

namespace inspan::agent {

// A line of the doctor's output.
struct DoctorFinding {
  std::string_view part;
  std::string found;
  std::string remedy;  // The remedy is empty if all is well.
};

// Returns one finding for each set of GPUs with the same result. Findings that need fixing come first.
std::vector<DoctorFinding> check_gpus(net::Loop& loop, const gpu_helper::Monitor& monitor);

}  // namespace inspan::agent
