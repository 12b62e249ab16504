// Tests of whether a node can keep the jobs of different users apart.
#pragma once

#include "core/model/hardware.h"

namespace inspan {

// Returns whether a job on the node could open the GPUs of another job. A machine that no agent has examined yet gives
// no cause, and is expected to isolate its GPUs.
inline bool lacks_gpu_isolation(const Hardware& hardware) {
  return !hardware.gpus.empty() && !hardware.enforcement.devices && !hardware.enforcement.cause.empty();
}

// Returns whether the node takes the jobs of users who are not administrators.
inline bool takes_ordinary_users(const Hardware& hardware) {
  return hardware.as_root && (hardware.allows_unisolated || !lacks_gpu_isolation(hardware));
}

}  // namespace inspan
