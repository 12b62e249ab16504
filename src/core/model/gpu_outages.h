// Separates the outages that mean trouble with a GPU from routine ones, such as a self-test.
#pragma once

#include <string>

#include "core/model/node.h"

namespace inspan {

// Returns the GPU's outage, or null if it has none or only a routine one. Only such an outage sets the GPU aside.
inline const GpuOutage* non_routine_outage(const Node& node, const std::string& uuid) {
  const GpuCondition* condition = node.condition_of(uuid);
  if (condition == nullptr || !condition->outage || node.routine_outage(uuid) != nullptr) return nullptr;
  return &*condition->outage;
}

}  // namespace inspan
