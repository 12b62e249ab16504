// Keeps work that cannot be evicted off the hardware that guaranteed cells need.
#pragma once

#include <map>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

class Fence {
 public:
  explicit Fence(const Books& books) : books_(&books) {}

  bool applies_to(const Node& node) const { return books_->shelves()[node.shelf].guaranteed; }

  // What is left of `firm`, the node's own or what it would be, once the cells that no other node can provide are
  // taken out of it.
  Room room_in(const Node& node, Room firm) const;

  // From now on counts the node as if it had this tenant too, or as providing nothing.
  void take(const Node& node, const Use& use);
  void withhold(const Node& node) { replace_offer(node, {}); }

 private:
  void replace_offer(const Node& node, const Counts& offer);
  const Counts& offer_of(const Node& node) const;
  bool racks_need(const Node& node) const;

  const Books* books_;
  std::map<int, Stock> stocks_;  // by shelf, where they differ from the books'
  std::map<NodeId, Counts> offers_;
  mutable std::map<std::tuple<int, std::string, bool>, bool> racks_need_;
};

}  // namespace inspan::scheduler
