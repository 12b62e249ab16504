#include "control/gpus.h"

#include <algorithm>

#include "control/attempts.h"
#include "control/control.h"
#include "control/nodes.h"
#include "model/text.h"

namespace inspan::control {
namespace {

std::string named(const Node& node, const Gpu& gpu) {
  return fmt::format("GPU {} of {}", gpu.index, node.name);
}

std::optional<scheduler::Withheld> withheld_of(const Node& node, int position) {
  const Gpu& gpu = node.hardware.gpus[position];
  if (const auto cause = node.why_set_aside(gpu.uuid))
    return scheduler::Withheld{position, gpu.memory, false,
                               fmt::format("{} is set aside: {}", named(node, gpu), *cause)};
  const GpuCondition* condition = node.condition_of(gpu.uuid);
  if (condition == nullptr || condition->outsiders.empty()) return std::nullopt;
  Bytes all;
  for (const Outsider& outsider : condition->outsiders) all += outsider.memory;
  const auto others = std::ssize(condition->outsiders) - 1;
  return scheduler::Withheld{
      position, std::min(all, gpu.memory), are_slight(condition->outsiders),
      fmt::format("{} is in use outside inspan: {}{}", named(node, gpu), to_text(condition->outsiders.front()),
                  others > 0 ? fmt::format(", and with {} more {}", others, to_text(all)) : "")};
}

void end_tenants(State& state, const NodeState& node, const Gpu& gpu, const std::string& cause, Time now) {
  for (const AttemptKey& key : std::set(node.attempts)) {
    Attempt* attempt = state.live_attempt(key);
    if (attempt != nullptr && std::ranges::count(attempt->grant.devices, gpu.uuid, &DeviceGrant::uuid) > 0)
      on_gpu_fault(state, *attempt, fmt::format("{} failed: {}", named(node.record, gpu), cause), now);
  }
}

}  // namespace

void withhold_gpus(State& state, const NodeState& node, Time now) {
  std::vector<scheduler::Withheld> withheld;
  for (int position = 0; position < std::ssize(node.record.hardware.gpus); ++position) {
    if (auto own = withheld_of(node.record, position)) withheld.push_back(std::move(*own));
  }
  state.scheduler.set_withheld(node.record.name, std::move(withheld), node.record.other_pods.value_or(OtherPods()),
                               now);
}

void on_conditions(State& state, NodeState& node, const std::vector<GpuCondition>& conditions, Time now) {
  if (conditions != node.record.conditions) {
    const Node before = node.record;
    node.record.conditions = conditions;
    state.pending.nodes.insert(node.record.name);
    for (const Gpu& gpu : node.record.hardware.gpus) {
      const GpuFault* fault = node.record.standing_fault(gpu.uuid);
      if (fault == nullptr || before.standing_fault(gpu.uuid) != nullptr) continue;
      const std::string cause = printable(fault->cause);
      state.log(node, "gpu.failed", fmt::format("GPU {} is set aside: {}", gpu.index, cause), now);
      end_tenants(state, node, gpu, cause, now);
    }
  }
  withhold_gpus(state, node, now);
}

Result<> on_drain_gpu(State& state, const std::string& node, int index, bool draining, const std::string& user,
                      Time now) {
  INSPAN_TRY(found, node_named(state, node));
  Node& record = found->record;
  const auto gpu = std::ranges::find(record.hardware.gpus, index, &Gpu::index);
  if (gpu == record.hardware.gpus.end())
    return fail(ErrorKind::not_found, "{} has no GPU {}; `inspan status -v` lists them", node, index);
  const GpuFault* fault = record.standing_fault(gpu->uuid);
  if (!draining && fault != nullptr && fault->lasts) {
    return fail(ErrorKind::conflict, "{} still shows its fault: {}; reset it or restart the node first",
                named(record, *gpu), printable(fault->cause));
  }
  if (draining ? record.drained_gpus.contains(gpu->uuid) : !record.why_set_aside(gpu->uuid)) return {};
  if (draining) {
    record.drained_gpus[gpu->uuid] = user;
  } else {
    record.drained_gpus.erase(gpu->uuid);
    if (fault != nullptr) record.returned_gpus[gpu->uuid] = fault->at;
  }
  state.pending.nodes.insert(node);
  state.log(*found, draining ? "gpu.draining" : "gpu.resumed",
            fmt::format("GPU {} takes {}", index, draining ? "no new work" : "work again"), now, user);
  withhold_gpus(state, *found, now);
  return {};
}

}  // namespace inspan::control
