// The fence keeps non-preemptible opportunistic work off the hardware that guaranteed cells need. It enforces what
// HiveD calls the safety of virtual clusters.
#pragma once

#include <map>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

// A fence is made for one placement, and is valid only while the node index does not change.
class Fence {
 public:
  explicit Fence(const Books& books) : books_(&books) {}

  bool applies_to(const Node& node) const { return books_->shelves()[node.shelf].guaranteed; }

  // Returns what is left of `bindable` once the owed cells that no other node can provide are taken out of it.
  // `bindable` is the node's own, or what it would be without some allocations.
  Room room_in(const Node& node, Room firm) const;

  // From now on the fence counts the node as if it had this use too or, after `withhold`, as providing no cells.
  void take(const Node& node, const Use& use);
  void withhold(const Node& node) { replace_offer(node, {}); }

 private:
  void replace_offer(const Node& node, const Counts& offer);
  const Counts& offer_of(const Node& node) const;
  bool racks_need(const Node& node) const;

  const Books* books_;
  std::map<int, Stock> stocks_;  // By node class, the supplies that differ from the node index's.
  std::map<NodeId, Counts> offers_;
  mutable std::map<std::tuple<int, std::string, bool>, bool> racks_need_;
};

}  // namespace inspan::scheduler
