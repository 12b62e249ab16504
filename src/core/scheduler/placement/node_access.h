// Which nodes one run may use, and how much of each node's room.
#pragma once

#include <optional>
#include <vector>

#include "core/scheduler/guarantees/fence.h"
#include "core/scheduler/queue/reservation.h"

namespace inspan::scheduler {

// The restrictions on one placement, beyond those of the run's demand. By default there are none.
struct NodeAccess {
  KindMask kinds = kAnyKind;
  bool without_gpus = false;  // Only nodes without GPUs are allowed.
  // Only nodes with this NodeKind::site are allowed.
  std::optional<std::string_view> site;
  std::vector<NodeId> barred;
  std::optional<Fence> fence;                    // The fence is set for a run that is not preemptible.
  std::vector<const Reservation*> reservations;  // The reservations that the run could delay.
  std::optional<Load> cap;                       // The most that each job may take under the run's quotas.

  bool allows(const NodeIndex& node_index, NodeClassId node_class) const;
  bool restricts(const Node& node) const;

  // Returns the part of a node that the run may use, given its free and bindable room as they are or would be.
  Room usable_room(const Node& node, Room free, const Room& bindable) const;
  Room usable_room(const Node& node) const { return usable_room(node, node.free, node.bindable); }

  void respect(const Reservation& reservation, const NodeIndex& node_index);
};

}  // namespace inspan::scheduler
