#include "core/scheduler/placement/node_index.h"

#include <algorithm>
#include <utility>

#include "base/types/result.h"

namespace inspan::scheduler {
namespace {

// Any real count of spare cells is more than this, so `take_freed` sees a gain.
constexpr CellCounts kUnknownSpare{-1};

// Returns the use with the same GPUs, by UUID, at their positions in other hardware.
Use moved(const Use& use, const Hardware& from, const Hardware& to) {
  Use there{use.cpus, use.memory};
  for (DeviceUse device : use.devices) {
    const auto same = std::ranges::find(to.gpus, from.gpus[device.position].uuid, &Gpu::uuid);
    if (same == to.gpus.end()) continue;
    if (device.memory == from.gpus[device.position].memory) device.memory = same->memory;
    device.position = static_cast<int>(same - to.gpus.begin());
    there.devices.push_back(device);
  }
  return there;
}

}  // namespace

Load Node::available() const {
  Load load{.cpus = std::max(free.cpus, {}), .memory = std::max(free.memory, {})};
  for (std::size_t at = 0; at < free.devices.size(); ++at) {
    const MilliGpus of_memory{thousandths(free.devices[at].memory, hardware->gpus[at].memory)};
    load.gpus += std::clamp(free.devices[at].compute, {}, of_memory);
  }
  return load;
}

const Allocation* Node::allocation(RunId run) const {
  const auto found = std::ranges::find(allocations, run, &Allocation::run);
  return found == allocations.end() ? nullptr : &*found;
}

bool Node::has_port(int port) const {
  return std::ranges::any_of(allocations,
                             [port](const Allocation& each) { return std::ranges::count(each.ports, port) > 0; });
}

Use Node::withheld_use() const {
  Use use{others.cpus, others.memory};
  for (const Withheld& each : withheld) {
    if (!each.slight) use.devices.push_back({each.position, each.memory});
  }
  return use;
}

Bytes Node::slightly_withheld(int position) const {
  const auto found = std::ranges::find(withheld, position, &Withheld::position);
  return found != withheld.end() && found->slight ? found->memory : Bytes{};
}

Allocation* NodeIndex::find_allocation(Node& node, RunId run) {
  const auto found = std::ranges::find(node.allocations, run, &Allocation::run);
  invariant(found != node.allocations.end(), "only what was allocated is changed or released");
  return &*found;
}

NodeClassId NodeIndex::node_class_for(const Machine& machine) {
  const auto [entry, is_new] = by_key_.try_emplace(NodeKind::key_of(machine), node_classes_.next_id());
  if (is_new) {
    NodeClass& node_class = node_classes_.push_back({.kind = std::make_shared<const NodeKind>(NodeKind::of(machine))});
    node_class.by_whole_gpus.resize(machine.hardware.gpus.size() + 1);
    node_class.nodes_with_free_cells.resize(node_class.kind->topology.sizes.size());
  }
  return entry->second;
}

// Puts the node into its buckets, or takes it out. A node is taken out before its room or health changes, and put back
// afterwards.
void NodeIndex::update_buckets(Node& node, bool present) {
  const Hardware& hardware = node.kind->hardware();
  node.whole = node.free.whole_gpus(hardware);
  if (!node.ready()) return;
  NodeClass& node_class = node_classes_[node.node_class];
  const std::pair entry(node.free.cpus, node.id);
  const auto put = [&](NodeClass::Bucket& bucket) { present ? void(bucket.insert(entry)) : void(bucket.erase(entry)); };
  put(node_class.by_whole_gpus[std::popcount(node.whole)]);
  for (int at = 0; at < std::ssize(hardware.gpus); ++at) {
    if ((node.whole & bit(at)) != 0 || node.free.devices[at].memory.value <= 0) continue;
    const auto bucket =
        node_class.by_remainder.try_emplace(thousandths(node.free.devices[at].memory, hardware.gpus[at].memory)).first;
    put(bucket->second);
    if (bucket->second.empty()) node_class.by_remainder.erase(bucket);
  }
}

void NodeIndex::mark_supply_changed(NodeClassId node_class) {
  changed_classes_.insert(node_class);
  if (spare_before_.contains(node_class)) return;
  const NodeClass& own = node_classes_[node_class];
  // Racks have no such summary, so any change to a class with rack cells counts as a gain.
  spare_before_[node_class] =
      own.debt.has_racks() ? kUnknownSpare : balance_of(own.kind->topology, own.supply.cells, own.debt.cells).spare;
}

void NodeIndex::set_free_cells(Node& node, const CellCounts& free_cells) {
  if (free_cells == node.free_cells) return;
  mark_supply_changed(node.node_class);
  NodeClass& node_class = node_classes_[node.node_class];
  const GpuTopology& topology = node.kind->topology;
  add_free_cells(node_class.supply, topology, node.rack, node.free_cells, -1);
  add_free_cells(node_class.supply, topology, node.rack, free_cells, 1);
  for (int level = 0; level <= topology.top(); ++level) {
    if (free_cells[level] > 0 && node.free_cells[level] == 0) node_class.nodes_with_free_cells[level].insert(node.id);
    if (free_cells[level] == 0 && node.free_cells[level] > 0) node_class.nodes_with_free_cells[level].erase(node.id);
  }
  node.free_cells = free_cells;
}

void NodeIndex::update_supply(Node& node) {
  if (!node_classes_[node.node_class].guaranteed) {
    node.bindable.devices.clear();
    return set_free_cells(node, {});
  }
  node.bindable = node.free;
  for (const Allocation& allocation : node.allocations) {
    if (!allocation.is_non_preemptible()) node.bindable += allocation.use;
  }
  for (const int block : node.bound) node.bindable -= node.kind->cell_at(block);
  set_free_cells(node, node.ready() ? node.kind->cells_in(node.bindable) : CellCounts{});
}

void NodeIndex::remove_from_class(Node& node) {
  update_buckets(node, false);
  set_free_cells(node, {});
  node_classes_[node.node_class].nodes.erase(node.id);
}

NodeId NodeIndex::set_node(const std::string& name, const Machine& machine, const std::string& rack) {
  const auto [entry, is_new] = by_name_.try_emplace(name, nodes_.next_id());
  if (is_new && unused_ids_.empty()) {
    nodes_.push_back({});
  } else if (is_new) {
    entry->second = unused_ids_.back();
    unused_ids_.pop_back();
  }
  Node& node = nodes_[entry->second];
  if (!is_new) remove_from_class(node);
  node.free = Room::of(machine.hardware);
  node.withheld.clear();
  node.others = {};
  for (Allocation& allocation : node.allocations)
    node.free -= allocation.use = moved(allocation.use, *node.hardware, machine.hardware);
  node.id = entry->second;
  node.name = name;
  node.rack = rack;
  node.node_class = node_class_for(machine);
  node.kind = node_classes_[node.node_class].kind.get();
  node.memory = machine.hardware.memory;
  node.hardware = std::make_shared<const Hardware>(machine.hardware);
  node_classes_[node.node_class].nodes.insert(node.id);
  update_buckets(node, true);
  update_supply(node);
  if (node.ready()) mark_freed(node.id);
  return node.id;
}

void NodeIndex::remove(NodeId id) {
  Node& node = nodes_[id];
  invariant(node.allocations.empty() && node.bound.empty(), "only an empty node is removed");
  remove_from_class(node);
  by_name_.erase(node.name);
  node = {};
  unused_ids_.push_back(id);
}

void NodeIndex::set_health(NodeId id, Health health) {
  Node& node = nodes_[id];
  if (node.health == health) return;
  update_buckets(node, false);
  node.health = health;
  update_buckets(node, true);
  update_supply(node);
  if (node_classes_[node.node_class].guaranteed) mark_supply_changed(node.node_class);
  if (node.ready()) mark_freed(id);
}

void NodeIndex::set_withheld(NodeId id, std::vector<Withheld> withheld, OtherPods others) {
  Node& node = nodes_[id];
  update_buckets(node, false);
  node.free += node.withheld_use();
  node.withheld = std::move(withheld);
  node.others = others;
  node.free -= node.withheld_use();
  update_buckets(node, true);
  update_supply(node);
  if (node_classes_[node.node_class].guaranteed) mark_supply_changed(node.node_class);
  mark_freed(id);
}

void NodeIndex::set_faults(NodeId id, Faults faults) {
  nodes_[id].faults = std::move(faults);
  mark_freed(id);
}

void NodeIndex::allocate(NodeId id, Allocation allocation) {
  Node& node = nodes_[id];
  update_buckets(node, false);
  node.free -= allocation.use;
  node.allocations.push_back(std::move(allocation));
  update_buckets(node, true);
  update_supply(node);
}

Allocation NodeIndex::release(NodeId id, RunId run) {
  nodes_[id].last_release = ++releases_;
  Node& node = nodes_[id];
  Allocation* const found = find_allocation(node, run);
  Allocation allocation = std::move(*found);
  node.allocations.erase(node.allocations.begin() + (found - node.allocations.data()));
  update_buckets(node, false);
  node.free += allocation.use;
  update_buckets(node, true);
  update_supply(node);
  mark_freed(id);
  return allocation;
}

void NodeIndex::set_use(NodeId id, RunId run, Use use) {
  Node& node = nodes_[id];
  Allocation& allocation = *find_allocation(node, run);
  update_buckets(node, false);
  (node.free += allocation.use) -= use;
  allocation.use = std::move(use);
  update_buckets(node, true);
  update_supply(node);
}

void NodeIndex::bind(NodeId id, int block) {
  nodes_[id].bound.push_back(block);
  update_supply(nodes_[id]);
}

void NodeIndex::unbind(NodeId id, int block) {
  std::erase(nodes_[id].bound, block);
  update_supply(nodes_[id]);
  mark_freed(id);
}

void NodeIndex::set_guaranteed(NodeClassId node_class, bool guaranteed) {
  if (std::exchange(node_classes_[node_class].guaranteed, guaranteed) == guaranteed) return;
  for (const NodeId id : node_classes_[node_class].nodes) {
    update_supply(nodes_[id]);
    mark_freed(id);
  }
}

CellDebt& NodeIndex::mutable_debt(NodeClassId node_class) {
  mark_supply_changed(node_class);
  return node_classes_[node_class].debt;
}

std::optional<NodeId> NodeIndex::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<NodeClassId> NodeIndex::find_node_class(const std::string& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

void NodeIndex::mark_spare(NodeClassId node_class) {
  if (node_classes_[node_class].guaranteed) spare_before_[node_class] = kUnknownSpare;
}

std::vector<NodeId> NodeIndex::take_freed() {
  // With more cells to spare, a node that was held back for a guarantee may no longer be.
  for (const auto& [class_id, before] : std::exchange(spare_before_, {})) {
    const NodeClass& node_class = node_classes_[class_id];
    const CellCounts spare =
        balance_of(node_class.kind->topology, node_class.supply.cells, node_class.debt.cells).spare;
    if (std::ranges::equal(spare, before, std::less_equal())) continue;
    for (const std::set<NodeId>& nodes : node_class.nodes_with_free_cells)
      freed_.insert(freed_.end(), nodes.begin(), nodes.end());
  }
  return std::exchange(freed_, {});
}

std::set<NodeClassId> NodeIndex::take_changed_classes() {
  return std::exchange(changed_classes_, {});
}

}  // namespace inspan::scheduler
