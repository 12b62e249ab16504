// Tells a GPU's trouble from its routine outages.
#pragma once

#include <string>

#include "core/model/node.h"

namespace inspan {

// The outage that sets the GPU aside, as a routine one does not.
inline const GpuOutage* troubling_outage(const Node& node, const std::string& uuid) {
  const GpuCondition* condition = node.condition_of(uuid);
  if (condition == nullptr || !condition->outage || node.routine_outage(uuid) != nullptr) return nullptr;
  return &*condition->outage;
}

}  // namespace inspan
