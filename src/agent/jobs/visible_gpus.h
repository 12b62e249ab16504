// Sets the variables, such as CUDA_VISIBLE_DEVICES, by which a job's programs find the GPUs that the job was granted.
#pragma once

#include <vector>

#include "agent/attempt/folder.h"
#include "core/model/condition.h"

namespace inspan::agent {

// Sets the variables in `job.environment`, over what the user set, and adds a notice where that could be a surprise.
// The job's `container` and `in_pod` must have been filled in. `conditions` are those of the node's GPUs.
void set_gpu_variables(const api::Assignment& assignment, const Hardware& hardware,
                       const std::vector<GpuCondition>& conditions, attempt::Job& job);

}  // namespace inspan::agent
