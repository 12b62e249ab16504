// The part of `inspan doctor` that takes the agent's self-test on each of NVIDIA's GPUs that nobody is using.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/gpu_helper/monitor.h"

namespace inspan::agent {

struct Finding {
  std::string_view part;
  std::string found;
  std::string remedy;  // empty if all is well
};

// GPUs of which the same is found have one finding in common, and those that need fixing come first.
std::vector<Finding> check_gpus(net::Loop& loop, const gpu_helper::Monitor& monitor);

}  // namespace inspan::agent
