// The fence keeps non-preemptible opportunistic work off the hardware that guaranteed cells need. It enforces what
// HiveD calls the safety of virtual clusters.
#pragma once

#include <map>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

// A fence is made for one placement, and is valid only while the node index does not change.
class Fence {
 public:
  explicit Fence(const NodeIndex& node_index) : node_index_(&node_index) {}

  bool applies_to(const Node& node) const { return node_index_->node_classes()[node.node_class].guaranteed; }

  // Returns what is left of `bindable` once the owed cells that no other node can provide are taken out of it.
  // `bindable` is the node's own, or what it would be without some allocations.
  Room allowed_room(const Node& node, Room bindable) const;

  // From now on the fence counts the node as if it had this use too or, after `withhold`, as providing no cells.
  void take(const Node& node, const Use& use);
  void withhold(const Node& node) { replace_free_cells(node, {}); }

 private:
  void replace_free_cells(const Node& node, const CellCounts& free_cells);
  const CellCounts& free_cells_of(const Node& node) const;
  bool racks_need(const Node& node) const;

  const NodeIndex* node_index_;
  std::map<NodeClassId, CellSupply> supplies_;  // By node class, the supplies that differ from the node index's.
  std::map<NodeId, CellCounts> free_cells_;
  mutable std::map<std::tuple<NodeClassId, std::string, bool>, bool> racks_need_;
};

}  // namespace inspan::scheduler
