// A backfill reservation: nodes that are kept for a run at the head of the queue, so that smaller runs cannot starve
// it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct Reservation {
  EqClassId eq_class;
  KindMask kinds = 0;            // The kinds of the reserved nodes. No kind has two reservations.
  std::map<NodeId, Use> places;  // What the run will take of each node.
  std::set<RunId> awaited;       // The runs that must end first.
  // When those runs will have ended, if all have time limits. EASY backfill calls this the shadow time.
  std::optional<Time> start_by;

  // The run needs more than one run's room, so any run let in between could undo the wait. The reservation then binds
  // the runs that come ahead of it in the queue too.
  bool accumulating = false;

  // A job without a time limit may never end, so the nodes are chosen again at this time. The interval doubles whenever
  // the choice changes.
  Time review_at;
  Duration review_interval = std::chrono::hours(1);

  // A hold (holds.cpp) is a reservation for one run, and has no class. Preemptible work may use a hold of spares.
  RunId holder;
  bool is_spare = false;
  // A preemptible holder's owner and priority. A run that could evict the holder need not respect its holds.
  std::optional<std::pair<OwnerId, int>> yields_above;

  // Returns what a run that may outlast the wait can take of one of the reserved nodes.
  Room room_beside(const Node& node) const {
    Room room = node.free;
    for (const Allocation& allocation : node.allocations) {
      if (awaited.contains(allocation.run) || allows_backfill(allocation.ends)) room += allocation.use;
    }
    return room -= places.at(node.id);
  }

  // Returns whether a run that is gone by that time can use the nodes without delaying the reserved run.
  bool allows_backfill(Time gone_by) const { return start_by && gone_by <= *start_by; }
};

}  // namespace inspan::scheduler
