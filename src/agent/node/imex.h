// Grants IMEX channels, through which CUDA programs share memory between the nodes of an NVLink domain such as a GB200
// NVL72. Two processes can share memory only if they use the same channel, and NCCL does not start there without one.
#pragma once

#include "agent/attempt/folder.h"

namespace inspan::agent {

// Returns how many channels the driver has, or nothing on a node that is not set up for IMEX.
std::optional<int> imex_channels();

// Adds the granted channel to the limits of a job that has NVIDIA GPUs, and keeps every job from the other channels. It
// does nothing on a node without IMEX. The job's `limits` and `container` must be filled in.
Result<> grant_imex_channel(const Grant& grant, attempt::Job& job);

}  // namespace inspan::agent
