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
struct Loose {
  NodeCapacity* standing = nullptr;
  double gpus = 0;
};

// The GPUs of one node class from which its unbound guaranteed cells would be taken.
struct Owed {
  std::vector<Loose> loose;
  double stock = 0;  // The free GPUs, and those that preemptible runs have and would give up.
};

// Counts the node's unhealthy, stranded and held GPUs, and returns how many others are free.
double divide_gpus(const State& state, const NodeState& own, const scheduler::Node& node, NodeCapacity& standing) {
  const bool guaranteed = state.scheduler.books().shelves()[node.shelf].guaranteed;
  const bool starved = node.free.cpus < scheduler::kDefaultCpus || node.free.memory < scheduler::kDefaultMemory;
  std::map<std::string_view, MilliGpus> granted;
  for (const AttemptKey& key : own.attempts) {
    for (const DeviceGrant& device : state.runs.at(key.run).jobs.at(key.job).grant.devices)
      granted[device.uuid] += device.part;
  }
  Parts& parts = standing.parts[kGpus];
  double loose = 0;
  for (std::size_t at = 0; at < node.free.devices.size(); ++at) {
    const double rest = std::max(1 - static_cast<double>(granted[node.hardware->gpus[at].uuid].value) / 1000, 0.0);
    const double free = std::min(gpus_in(node, node.free, at), rest);
    const bool withheld = std::ranges::any_of(node.withheld, [at](const scheduler::Withheld& each) {
      return !each.slight && std::cmp_equal(each.position, at);
    });
    (withheld ? parts.unhealthy : parts.stranded) += rest - free;
    const double unbound = guaranteed ? std::min(free, gpus_in(node, node.firm, at)) : free;
    parts.held += free - unbound;
    (starved ? parts.stranded : loose) += unbound;
  }
  return loose;
}

// Counts as held the free GPUs that the unbound cells need. They are taken from the emptiest nodes, where the cells
// would be bound.
void hold_for_owed(const scheduler::Shelf& shelf, Owed& owed) {
  double spare = owed.stock;
  for (int level = 0; level <= shelf.kind->ladder.top(); ++level)
    spare -= shelf.debt.cells[level] * shelf.kind->ladder.sizes[level];
  double held = -std::max(spare, 0.0);
  for (const Loose& each : owed.loose) held += each.gpus;
  std::ranges::stable_sort(owed.loose, std::greater(), &Loose::gpus);
  for (const Loose& each : owed.loose) {
    const double own = std::clamp(held, 0.0, each.gpus);
    each.standing->parts[kGpus].held += own;
    held -= own;
  }
}

// A cell includes its GPUs' proportion of the node's cores and memory.
void divide_the_rest(const scheduler::Node& node, NodeCapacity& standing) {
  const Parts& gpus = standing.parts[kGpus];
  for (const std::size_t resource : {kCpus, kMemory}) {
    Parts& parts = standing.parts[resource];
    const double rest = std::max(parts.total - standing.granted[resource], 0.0);
    if (gpus.held > 0) parts.held = std::min(parts.total * gpus.held / gpus.total, rest);
    if (resource == kCpus ? node.free.memory < scheduler::kDefaultMemory : node.free.cpus.value <= 0)
      parts.stranded = rest - parts.held;
  }
}

}  // namespace

std::map<std::string, NodeCapacity> standings_of(const State& state) {
  const scheduler::Books& books = state.scheduler.books();
  std::map<std::string, NodeCapacity> standings;
  std::map<int, Owed> by_shelf;
  for (const auto& [name, own] : state.nodes) {
    const Hardware& has = own.record.hardware;
    const scheduler::Node& node = books.node(*books.find(name));
    NodeCapacity& standing = standings[name];
    for (const AttemptKey& key : own.attempts) {
      const Grant& grant = state.runs.at(key.run).jobs.at(key.job).grant;
      add_to(standing.granted, in_units(grant.gpus(), grant.cpus, grant.memory));
    }
    const auto totals = in_units(kWholeGpu * std::ssize(has.gpus), has.cpus, usable_memory(has, has.memory));
    for (std::size_t resource = 0; resource < totals.size(); ++resource) {
      standing.parts[resource].total = totals[resource];
      if (!node.open())
        standing.parts[resource].unhealthy = std::max(totals[resource] - standing.granted[resource], 0.0);
    }
    if (!node.open()) continue;
    const double loose = divide_gpus(state, own, node, standing);
    if (!books.shelves()[node.shelf].guaranteed) continue;
    Owed& owed = by_shelf[node.shelf];
    owed.loose.push_back({&standing, loose});
    for (std::size_t at = 0; at < node.firm.devices.size(); ++at) owed.stock += gpus_in(node, node.firm, at);
  }
  for (auto& [shelf, owed] : by_shelf) hold_for_owed(books.shelves()[shelf], owed);
  for (auto& [name, standing] : standings) {
    if (const scheduler::Node& node = books.node(*books.find(name)); node.open()) divide_the_rest(node, standing);
  }
  return standings;
}

}  // namespace inspan::control
