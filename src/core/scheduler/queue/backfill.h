// Backfill, which keeps large runs from starving. A run may start before one that is ahead of it only if it cannot
// delay that one. As in EASY backfill, only the first blocked run has a reservation, here one for each kind of node.
//
// A reservation is made only once a run is about to overtake, since choosing its nodes takes a look at all of them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/scheduler/pool.h"

namespace inspan::scheduler {

// Returns whether the class must respect the reservation. It must if the reservation is for a class ahead of it, or if
// the reservation is accumulating and the class has no higher priority. Healing puts a preemptible run ahead only of
// the runs that could not evict it.
bool must_respect(const Pool& pool, const Ranking& ranking, const Reservation& reservation,
                  const EquivalenceClass& eq_class);

// Returns whether a run with this owner, priority and demand must keep off what is held.
bool must_respect_hold(const ProjectTable& projects, const Reservation& hold, OwnerId owner, int priority,
                       const Demand& demand);

// Returns the room that a run with that need may use, at the class's position in the queue.
NodeAccess access_for(const Pool& pool, const Ranking& ranking, const EquivalenceClass& eq_class, const Need& need);

// Makes the reservations that the class would have to respect on the kinds of node that it has just been fitted to.
// Returns whether it made any.
bool reserve_for_those_ahead(Pool& pool, const Ranking& ranking, EqClassId eq_class, const NodeFits& node_fits);

// Backfill for quotas: what a project or user may still take is kept for the first run that is short of it, and for
// the runs that are healing. An object caches its findings, so it serves for one scan.
class QuotaReservations {
 public:
  QuotaReservations(const Pool& pool, const Ranking& ranking) : pool_(pool), ranking_(ranking) {}

  // Returns the class ahead that this class could delay by using up a quota, or null.
  const EquivalenceClass* class_delayed_by(const EquivalenceClass& eq_class);

 private:
  // The first class in the queue that is short of one project's or one owner's quota.
  struct FirstBlocked {
    const EquivalenceClass* eq_class = nullptr;
    bool gpus_only = false;  // GPUs are all that the class is short of.
  };

  const EquivalenceClass* healing_class_delayed_by(const EquivalenceClass& eq_class);
  void find_first_blocked(ProjectId project_id);
  bool ends_in_time(const EquivalenceClass& eq_class, const EquivalenceClass& first, bool of_owner) const;

  const Pool& pool_;
  const Ranking& ranking_;
  std::set<ProjectId> found_;  // The projects whose first blocked classes have been looked for.
  std::map<ProjectId, FirstBlocked> by_project_;
  std::map<OwnerId, FirstBlocked> by_owner_;
  std::optional<std::vector<const EquivalenceClass*>> healing_;  // The classes of the waiting runs that have a hold.
};

}  // namespace inspan::scheduler
