// How much of each node's room one run may use.
#pragma once

#include <optional>
#include <vector>

#include "core/scheduler/guarantees/fence.h"
#include "core/scheduler/queue/reservation.h"

namespace inspan::scheduler {

struct Access {
  KindMask kinds = kAnyKind;
  bool without_gpus = false;  // only nodes that have none
  std::optional<std::string_view> site;
  std::vector<NodeId> barred;
  std::optional<Fence> fence;      // for work that cannot be evicted
  std::vector<const Hold*> holds;  // that it could delay
  std::optional<Load> cap;         // for each job, from its project's limits

  bool allows(const Books& books, int shelf) const;
  bool narrows(const Node& node) const;

  // Of a node's free and firm room, as they are or would be.
  Room narrowed(const Node& node, Room free, const Room& firm) const;
  Room narrowed(const Node& node) const { return narrowed(node, node.free, node.firm); }

  void respect(const Hold& hold, const Books& books);
};

}  // namespace inspan::scheduler
