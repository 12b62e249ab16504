#include "core/control/nodes/capacity.h"

#include <algorithm>

#include "core/scheduler/placement/fit.h"

namespace inspan::control {
namespace {

using scheduler::Room;

double gpus_in(const scheduler::Node& node, const Room& room, std::size_t position) {
  const scheduler::DeviceRoom& device = room.devices[position];
  const MilliGpus of_memory{scheduler::thousandths(device.memory, node.hardware->gpus[position].memory)};
  return static_cast<double>(std::clamp(device.compute, {}, std::max(of_memory, {})).value) / 1000;
}

// A node's free GPUs that non-preemptible work could have, were it not for the guaranteed cells that are not yet bound.
struct UnboundGpus {
  NodeCapacity* capacity = nullptr;
  double gpus = 0;
};

// The GPUs of one node class from which its unbound guaranteed cells would be taken.
struct GuaranteePool {
  std::vector<UnboundGpus> loose;
  double stock = 0;  // The free GPUs, and those that preemptible runs have and would give up.
};

// Counts the node's unhealthy, stranded and held GPUs, and returns how many others are free.
double divide_gpus(const State& state, const NodeState& own, const scheduler::Node& node, NodeCapacity& capacity) {
  const bool guaranteed = state.scheduler.node_index().node_classes()[node.node_class].guaranteed;
  const bool starved = node.free.cpus < scheduler::kDefaultCpus || node.free.memory < scheduler::kDefaultMemory;
  std::map<std::string_view, MilliGpus> granted;
  for (const AttemptKey& key : own.attempts) {
    for (const DeviceGrant& device : state.runs.at(key.run).jobs.at(key.job).grant.devices)
      granted[device.uuid] += device.part;
  }
  CapacityParts& parts = capacity.parts[kGpus];
  double loose = 0;
  for (std::size_t at = 0; at < node.free.devices.size(); ++at) {
    const double rest = std::max(1 - static_cast<double>(granted[node.hardware->gpus[at].uuid].value) / 1000, 0.0);
    const double free = std::min(gpus_in(node, node.free, at), rest);
    const bool withheld = std::ranges::any_of(node.withheld, [at](const scheduler::Withheld& each) {
      return !each.slight && std::cmp_equal(each.position, at);
    });
    (withheld ? parts.unhealthy : parts.stranded) += rest - free;
    const double unbound = guaranteed ? std::min(free, gpus_in(node, node.bindable, at)) : free;
    parts.held += free - unbound;
    (starved ? parts.stranded : loose) += unbound;
  }
  return loose;
}

// Counts as held the free GPUs that the unbound cells need. They are taken from the emptiest nodes, where the cells
// would be bound.
void hold_for_guarantees(const scheduler::NodeClass& node_class, GuaranteePool& owed) {
  double spare = owed.stock;
  for (int level = 0; level <= node_class.kind->topology.top(); ++level)
    spare -= node_class.debt.cells[level] * node_class.kind->topology.sizes[level];
  double held = -std::max(spare, 0.0);
  for (const UnboundGpus& each : owed.loose) held += each.gpus;
  std::ranges::stable_sort(owed.loose, std::greater(), &UnboundGpus::gpus);
  for (const UnboundGpus& each : owed.loose) {
    const double own = std::clamp(held, 0.0, each.gpus);
    each.capacity->parts[kGpus].held += own;
    held -= own;
  }
}

// A cell includes its GPUs' proportion of the node's cores and memory.
void divide_cpu_and_memory(const scheduler::Node& node, NodeCapacity& capacity) {
  const CapacityParts& gpus = capacity.parts[kGpus];
  for (const std::size_t resource : {kCpus, kMemory}) {
    CapacityParts& parts = capacity.parts[resource];
    const double rest = std::max(parts.total - capacity.granted[resource], 0.0);
    if (gpus.held > 0) parts.held = std::min(parts.total * gpus.held / gpus.total, rest);
    if (resource == kCpus ? node.free.memory < scheduler::kDefaultMemory : node.free.cpus.value <= 0)
      parts.stranded = rest - parts.held;
  }
}

}  // namespace

std::map<std::string, NodeCapacity> node_capacities(const State& state) {
  const scheduler::NodeIndex& node_index = state.scheduler.node_index();
  std::map<std::string, NodeCapacity> capacities;
  std::map<scheduler::NodeClassId, GuaranteePool> by_node_class;
  for (const auto& [name, own] : state.nodes) {
    const Hardware& has = own.record.hardware;
    const scheduler::Node& node = node_index.node(*node_index.find(name));
    NodeCapacity& capacity = capacities[name];
    for (const AttemptKey& key : own.attempts) {
      const Grant& grant = state.runs.at(key.run).jobs.at(key.job).grant;
      add_to(capacity.granted, in_units(grant.gpus(), grant.cpus, grant.memory));
    }
    const auto totals = in_units(kWholeGpu * std::ssize(has.gpus), has.cpus, usable_memory(has, has.memory));
    for (std::size_t resource = 0; resource < totals.size(); ++resource) {
      capacity.parts[resource].total = totals[resource];
      if (!node.ready())
        capacity.parts[resource].unhealthy = std::max(totals[resource] - capacity.granted[resource], 0.0);
    }
    if (!node.ready()) continue;
    const double loose = divide_gpus(state, own, node, capacity);
    if (!node_index.node_classes()[node.node_class].guaranteed) continue;
    GuaranteePool& owed = by_node_class[node.node_class];
    owed.loose.push_back({&capacity, loose});
    for (std::size_t at = 0; at < node.bindable.devices.size(); ++at) owed.stock += gpus_in(node, node.bindable, at);
  }
  for (auto& [node_class, owed] : by_node_class) hold_for_guarantees(node_index.node_classes()[node_class], owed);
  for (auto& [name, capacity] : capacities) {
    if (const scheduler::Node& node = node_index.node(*node_index.find(name)); node.ready())
      divide_cpu_and_memory(node, capacity);
  }
  return capacities;
}

}  // namespace inspan::control
