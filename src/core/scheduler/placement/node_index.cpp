#include "core/scheduler/placement/node_index.h"

#include <algorithm>
#include <utility>

#include "base/types/result.h"

namespace inspan::scheduler {
namespace {

// Any real count of spare cells is more than this, so `take_freed` sees a gain.
constexpr Counts kUnknownSpare{-1};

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

const Tenant* Node::tenant(RunId run) const {
  const auto found = std::ranges::find(tenants, run, &Tenant::run);
  return found == tenants.end() ? nullptr : &*found;
}

bool Node::has_port(int port) const {
  return std::ranges::any_of(tenants, [port](const Tenant& each) { return std::ranges::count(each.ports, port) > 0; });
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

Tenant* Books::find_tenant(Node& node, RunId run) {
  const auto found = std::ranges::find(node.tenants, run, &Tenant::run);
  invariant(found != node.tenants.end(), "only what was booked is changed or released");
  return &*found;
}

int Books::shelf_for(const Machine& machine) {
  const auto [entry, is_new] = by_key_.try_emplace(Kind::key_of(machine), static_cast<int>(shelves_.size()));
  if (is_new) {
    Shelf& shelf = shelves_.emplace_back(Shelf{.kind = std::make_shared<const Kind>(Kind::of(machine))});
    shelf.by_whole_gpus.resize(machine.hardware.gpus.size() + 1);
    shelf.offering.resize(shelf.kind->ladder.sizes.size());
  }
  return entry->second;
}

// Puts the node into its buckets, or takes it out. A node is taken out before its room or health changes, and put back
// afterwards.
void Books::index(Node& node, bool present) {
  const Hardware& hardware = node.kind->hardware();
  node.whole = node.free.whole_gpus(hardware);
  if (!node.open()) return;
  Shelf& shelf = shelves_[node.shelf];
  const std::pair entry(node.free.cpus, node.id);
  const auto put = [&](Shelf::Bucket& bucket) { present ? void(bucket.insert(entry)) : void(bucket.erase(entry)); };
  put(shelf.by_whole_gpus[std::popcount(node.whole)]);
  for (int at = 0; at < std::ssize(hardware.gpus); ++at) {
    if ((node.whole & bit(at)) != 0 || node.free.devices[at].memory.value <= 0) continue;
    const auto bucket =
        shelf.by_remainder.try_emplace(thousandths(node.free.devices[at].memory, hardware.gpus[at].memory)).first;
    put(bucket->second);
    if (bucket->second.empty()) shelf.by_remainder.erase(bucket);
  }
}

void Books::touch(int shelf) {
  restocked_.insert(shelf);
  if (unbalanced_.contains(shelf)) return;
  const Shelf& own = shelves_[shelf];
  // Racks have no such summary, so any change to a class with rack cells counts as a gain.
  unbalanced_[shelf] =
      own.debt.has_racks() ? kUnknownSpare : balance_of(own.kind->ladder, own.stock.cells, own.debt.cells).spare;
}

void Books::set_offer(Node& node, const Counts& offer) {
  if (offer == node.offer) return;
  touch(node.shelf);
  Shelf& shelf = shelves_[node.shelf];
  const Ladder& ladder = node.kind->ladder;
  add_offer(shelf.stock, ladder, node.rack, node.offer, -1);
  add_offer(shelf.stock, ladder, node.rack, offer, 1);
  for (int level = 0; level <= ladder.top(); ++level) {
    if (offer[level] > 0 && node.offer[level] == 0) shelf.offering[level].insert(node.id);
    if (offer[level] == 0 && node.offer[level] > 0) shelf.offering[level].erase(node.id);
  }
  node.offer = offer;
}

void Books::restock(Node& node) {
  if (!shelves_[node.shelf].guaranteed) {
    node.firm.devices.clear();
    return set_offer(node, {});
  }
  node.firm = node.free;
  for (const Tenant& tenant : node.tenants) {
    if (!tenant.is_firm()) node.firm += tenant.use;
  }
  for (const int block : node.bound) node.firm -= node.kind->cell_at(block);
  set_offer(node, node.open() ? node.kind->cells_in(node.firm) : Counts{});
}

void Books::take_off_shelf(Node& node) {
  index(node, false);
  set_offer(node, {});
  shelves_[node.shelf].nodes.erase(node.id);
}

NodeId Books::set_node(const std::string& name, const Machine& machine, const std::string& rack) {
  const auto [entry, is_new] = by_name_.try_emplace(name, static_cast<NodeId>(nodes_.size()));
  if (is_new && unused_ids_.empty()) {
    nodes_.emplace_back();
  } else if (is_new) {
    entry->second = unused_ids_.back();
    unused_ids_.pop_back();
  }
  Node& node = nodes_[entry->second];
  if (!is_new) take_off_shelf(node);
  node.free = Room::of(machine.hardware);
  node.withheld.clear();
  node.others = {};
  for (Tenant& tenant : node.tenants) node.free -= tenant.use = moved(tenant.use, *node.hardware, machine.hardware);
  node.id = entry->second;
  node.name = name;
  node.rack = rack;
  node.shelf = shelf_for(machine);
  node.kind = shelves_[node.shelf].kind.get();
  node.memory = machine.hardware.memory;
  node.hardware = std::make_shared<const Hardware>(machine.hardware);
  shelves_[node.shelf].nodes.insert(node.id);
  index(node, true);
  restock(node);
  if (node.open()) mark_freed(node.id);
  return node.id;
}

void Books::remove(NodeId id) {
  Node& node = nodes_[id];
  invariant(node.tenants.empty() && node.bound.empty(), "only an empty node is removed");
  take_off_shelf(node);
  by_name_.erase(node.name);
  node = {};
  unused_ids_.push_back(id);
}

void Books::set_health(NodeId id, Health health) {
  Node& node = nodes_[id];
  if (node.health == health) return;
  index(node, false);
  node.health = health;
  index(node, true);
  restock(node);
  if (shelves_[node.shelf].guaranteed) touch(node.shelf);
  if (node.open()) mark_freed(id);
}

void Books::set_withheld(NodeId id, std::vector<Withheld> withheld, OtherPods others) {
  Node& node = nodes_[id];
  index(node, false);
  node.free += node.withheld_use();
  node.withheld = std::move(withheld);
  node.others = others;
  node.free -= node.withheld_use();
  index(node, true);
  restock(node);
  if (shelves_[node.shelf].guaranteed) touch(node.shelf);
  mark_freed(id);
}

void Books::set_faults(NodeId id, Faults faults) {
  nodes_[id].faults = std::move(faults);
  mark_freed(id);
}

void Books::book(NodeId id, Tenant tenant) {
  Node& node = nodes_[id];
  index(node, false);
  node.free -= tenant.use;
  node.tenants.push_back(std::move(tenant));
  index(node, true);
  restock(node);
}

Tenant Books::release(NodeId id, RunId run) {
  nodes_[id].last_release = ++releases_;
  Node& node = nodes_[id];
  Tenant* const found = find_tenant(node, run);
  Tenant tenant = std::move(*found);
  node.tenants.erase(node.tenants.begin() + (found - node.tenants.data()));
  index(node, false);
  node.free += tenant.use;
  index(node, true);
  restock(node);
  mark_freed(id);
  return tenant;
}

void Books::set_use(NodeId id, RunId run, Use use) {
  Node& node = nodes_[id];
  Tenant& tenant = *find_tenant(node, run);
  index(node, false);
  (node.free += tenant.use) -= use;
  tenant.use = std::move(use);
  index(node, true);
  restock(node);
}

void Books::bind(NodeId id, int block) {
  nodes_[id].bound.push_back(block);
  restock(nodes_[id]);
}

void Books::unbind(NodeId id, int block) {
  std::erase(nodes_[id].bound, block);
  restock(nodes_[id]);
  mark_freed(id);
}

void Books::set_guaranteed(int shelf, bool guaranteed) {
  if (std::exchange(shelves_[shelf].guaranteed, guaranteed) == guaranteed) return;
  for (const NodeId id : shelves_[shelf].nodes) {
    restock(nodes_[id]);
    mark_freed(id);
  }
}

Debt& Books::debt_of(int shelf) {
  touch(shelf);
  return shelves_[shelf].debt;
}

std::optional<NodeId> Books::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Books::find_shelf(const std::string& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

void Books::mark_spare(int shelf) {
  if (shelves_[shelf].guaranteed) unbalanced_[shelf] = kUnknownSpare;
}

std::vector<NodeId> Books::take_freed() {
  // With more cells to spare, a node that was held back for a guarantee may no longer be.
  for (const auto& [index, before] : std::exchange(unbalanced_, {})) {
    const Shelf& shelf = shelves_[index];
    const Counts spare = balance_of(shelf.kind->ladder, shelf.stock.cells, shelf.debt.cells).spare;
    if (std::ranges::equal(spare, before, std::less_equal())) continue;
    for (const std::set<NodeId>& nodes : shelf.offering) freed_.insert(freed_.end(), nodes.begin(), nodes.end());
  }
  return std::exchange(freed_, {});
}

std::set<int> Books::take_restocked() {
  return std::exchange(restocked_, {});
}

}  // namespace inspan::scheduler
