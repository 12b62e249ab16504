#include "core/scheduler/guarantees/fence.h"

#include <tuple>

namespace inspan::scheduler {
namespace {

// Takes one cell out of the room. It prefers GPUs that preemptible work has, so that what is really free stays usable,
// and then the place that splits the least.
bool set_aside_cell(const Node& node, int level, Room& room) {
  const GpuTopology& topology = node.kind->topology;
  std::tuple<int, int, int> best{INT32_MAX, 0, 0};
  topology.each_free(room.whole_gpus(node.kind->hardware()), [&](int outer) {
    for (int at = outer; at < topology.blocks[outer].end; ++at) {
      const GpuBlock& block = topology.blocks[at];
      if (block.level == level)
        best = std::min(best, {std::popcount(block.gpus & node.whole), topology.blocks[outer].level, -at});
    }
  });
  if (std::get<0>(best) == INT32_MAX) return false;
  const Use cell = node.kind->cell_at(-std::get<2>(best));
  if (!room.can_fit(cell)) return false;
  room -= cell;
  return true;
}

}  // namespace

const CellCounts& Fence::free_cells_of(const Node& node) const {
  const auto changed = free_cells_.find(node.id);
  return changed == free_cells_.end() ? node.free_cells : changed->second;
}

bool Fence::racks_need(const Node& node) const {
  const NodeClass& node_class = node_index_->node_classes()[node.node_class];
  if (!node_class.debt.has_racks() || node.rack.empty()) return false;
  const bool counted = free_cells_of(node)[node.kind->topology.top()] > 0;
  const auto [known, is_new] = racks_need_.try_emplace({node.node_class, node.rack, counted});
  if (is_new) {
    Racks others = (supplies_.contains(node.node_class) ? supplies_.at(node.node_class) : node_class.supply).racks;
    if (counted) --others[node.rack];
    known->second = !racks_suffice(std::move(others), node_class.debt);
  }
  return known->second;
}

Room Fence::allowed_room(const Node& node, Room bindable) const {
  const NodeClass& node_class = node_index_->node_classes()[node.node_class];
  const GpuTopology& topology = node.kind->topology;
  const auto changed = supplies_.find(node.node_class);
  CellCounts others = (changed == supplies_.end() ? node_class.supply : changed->second).cells;
  const CellCounts& own = free_cells_of(node);
  for (int level = 0; level <= topology.top(); ++level) others[level] -= own[level];
  CellCounts needed = balance_of(topology, others, node_class.debt.cells).missing;
  if (racks_need(node)) needed[topology.top()] = 1;
  for (int level = topology.top(); level >= 0; --level) {
    while (needed[level]-- > 0 && set_aside_cell(node, level, bindable)) {
    }
  }
  return bindable;
}

void Fence::take(const Node& node, const Use& use) {
  if (!applies_to(node)) return;
  Room left = node.bindable;
  replace_free_cells(node, node.kind->cells_in(left -= use));
}

void Fence::replace_free_cells(const Node& node, const CellCounts& free_cells) {
  if (!applies_to(node) || free_cells_of(node) == CellCounts{}) return;
  CellSupply& supply =
      supplies_.try_emplace(node.node_class, node_index_->node_classes()[node.node_class].supply).first->second;
  add_free_cells(supply, node.kind->topology, node.rack, free_cells_of(node), -1);
  add_free_cells(supply, node.kind->topology, node.rack, free_cells, 1);
  free_cells_[node.id] = free_cells;
  racks_need_.clear();
}

}  // namespace inspan::scheduler
