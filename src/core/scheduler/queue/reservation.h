// Nodes kept for a run that is first in line, so that smaller ones cannot starve it.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct Hold {
  int line = 0;
  KindMask kinds = 0;            // of its nodes. No kind has two holds
  std::map<NodeId, Use> places;  // where the run will go
  std::set<RunId> awaited;       // the runs that must end first
  std::optional<Time> by;        // when they will have, if all have time limits

  // It needs more than one run's room, so that any run let in between could undo the wait. It then holds against runs
  // that come ahead of it in the queue too.
  bool gathering = false;

  // A job without a limit may never end. So the nodes are chosen again, but less often each time.
  Time review_at;
  Duration patience = std::chrono::hours(1);

  // What a run that may outlast the wait can take of one of its nodes.
  Room beside(const Node& node) const {
    Room room = node.free;
    for (const Tenant& tenant : node.tenants) {
      if (awaited.contains(tenant.run) || lets_through(tenant.ends)) room += tenant.use;
    }
    return room -= places.at(node.id);
  }

  bool lets_through(Time gone_by) const { return by && gone_by <= *by; }
};

}  // namespace inspan::scheduler
