// IMEX channels, through which CUDA programs share memory between the nodes of an NVLink domain such as a GB200 NVL72.
// Two processes can do so only if they use the same channel, and NCCL does not start there without one.
#pragma once

#include "agent/attempt/folder.h"

namespace inspan::agent {

// How many channels the driver has. It is absent on a node that is not set up for IMEX.
std::optional<int> imex_channels();

// On such a node, adds the granted channel to the limits of a job that has NVIDIA's GPUs, and keeps any job from the
// other channels. The job's `limits` and `container` must be filled in.
Result<> grant_imex_channel(const Grant& grant, attempt::Job& job);

}  // namespace inspan::agent
