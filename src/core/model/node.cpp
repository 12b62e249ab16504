#include "core/model/node.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/model/gpu_outages.h"

namespace inspan {

std::optional<std::string> Node::why_unhealthy() const {
  const auto fault = std::ranges::find(faults, false, &NodeFault::containers_only);
  return fault == faults.end() ? quarantine : std::optional(printable(fault->cause));
}

std::optional<std::string> Node::why_no_containers() const {
  const auto fault = std::ranges::find(faults, true, &NodeFault::containers_only);
  return fault == faults.end() ? std::nullopt : std::optional(printable(fault->cause));
}

const GpuOutage* Node::routine_outage(const std::string& uuid) const {
  const GpuCondition* condition = condition_of(uuid);
  return condition != nullptr && condition->outage && condition->outage->routine ? &*condition->outage : nullptr;
}

const GpuCondition* Node::condition_of(const std::string& uuid) const {
  const auto found = std::ranges::find(conditions, uuid, &GpuCondition::uuid);
  return found == conditions.end() ? nullptr : &*found;
}

const GpuFault* Node::active_fault(const std::string& uuid) const {
  const GpuCondition* condition = condition_of(uuid);
  if (condition == nullptr || !condition->fault) return nullptr;
  const auto returned = returned_gpus.find(uuid);
  return returned != returned_gpus.end() && returned->second == condition->fault->at ? nullptr : &*condition->fault;
}

std::optional<std::string> Node::why_set_aside(const std::string& uuid) const {
  if (const GpuFault* fault = active_fault(uuid)) return printable(fault->cause);
  if (const GpuOutage* trouble = non_routine_outage(*this, uuid)) return printable(trouble->cause);
  const auto drained = drained_gpus.find(uuid);
  return drained == drained_gpus.end() ? std::nullopt : std::optional("drained by " + drained->second);
}

}  // namespace inspan
