// Which nodes one run may use, and how much of each node's room.
#pragma once

#include <optional>
#include <vector>

#include "core/scheduler/guarantees/fence.h"
#include "core/scheduler/queue/reservation.h"

namespace inspan::scheduler {

// The restrictions on one placement, beyond those of the run's demand. By default there are none.
struct Access {
  KindMask kinds = kAnyKind;
  bool without_gpus = false;  // Only nodes without GPUs are allowed.
  // Only nodes with this NodeKind::site are allowed.
  std::optional<std::string_view> site;
  std::vector<NodeId> barred;
  std::optional<Fence> fence;  // The fence is set for a run that is not preemptible.
  std::vector<const Hold*> holds;  // The reservations that the run could delay.
  std::optional<Load> cap;  // The most that each job may take under the run's quotas.

  bool allows(const Books& books, int shelf) const;
  bool narrows(const Node& node) const;

  // Returns the part of a node that the run may use, given its free and bindable room as they are or would be.
  Room narrowed(const Node& node, Room free, const Room& firm) const;
  Room narrowed(const Node& node) const { return narrowed(node, node.free, node.firm); }

  void respect(const Hold& hold, const Books& books);
};

}  // namespace inspan::scheduler
