// A pool is a set of nodes and the queue for them. The cluster is a pool, and so is each project's virtual cluster,
// whose nodes are the project's cells.
//
// States:
// - Idle: no waiting run fits, as far as the events so far have shown, so a scheduling pass costs nothing.
// - Has work: an equivalence class has been woken, or a node has gained room. `next_proposal` (queue/scheduling_pass.h)
//   is then called until the pool is idle again.
//
// Invariants:
// - Isolation: nothing in a pool depends on what happens outside it, but for a project's own quotas. This is what makes
//   a guarantee: a project's cells admit its runs just as a cluster of their own would.
// - Same nodes: `empty_index` has the nodes of `node_index`, under the same ids.
// - Reservations: an equivalence class has at most one backfill reservation, and so has a kind of node. A reservation
//   is dropped when its run leaves the queue, or when one of its nodes stops being ready.
// - Fair share: an allocation is charged to one queue. A guaranteed job is charged in its project's pool only.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/scheduler/placement/packing_score.h"
#include "core/scheduler/placement/place.h"
#include "core/scheduler/queue/freed_capacity.h"
#include "core/scheduler/queue/queue.h"
#include "core/scheduler/queue/reservation.h"

namespace inspan::scheduler {

// The Scheduler owns every pool.
struct Pool {
  NodeIndex node_index;
  NodeIndex empty_index;  // The same nodes, all ready and with no allocations. They show what could ever run.
  WorkloadMix mix;
  Queue queue;
  std::map<EqClassId, Reservation> reservations;  // The backfill reservations, by equivalence class.
  // The holds (holds.cpp), by their run and by whether they are its spares.
  std::map<std::pair<RunId, bool>, Reservation> holds;
  // For the length of one pass, a healing run may take what is held or reserved for these other healing runs.
  struct HoldWaiver {
    RunId taker;
    std::set<RunId> holders;

    bool covers(RunId holder, const Demand& demand) const {
      return demand.healing == taker && holders.contains(holder);
    }
  } hold_waiver;

  // These three hold the progress of a scheduling pass, and are cleared when it ends. They are the classes that must be
  // tried, the nodes that have gained room, and whether the pass has given up making reservations for classes that are
  // only senior (see Ranking::is_senior).
  std::vector<EqClassId> woken;
  FreedCapacity freed_capacity;
  bool seniority_waived = false;

  std::int64_t capacity_epoch = 0;  // The epoch goes up each time that a pass finds that nodes have gained room.
  // By project, the classes that are over or near a quota, and some that no longer are.
  std::map<ProjectId, std::set<EqClassId>> quota_waiters;

  std::map<std::pair<OwnerId, int>, int> evictable;       // The number of evictable allocations, by owner and priority.
  int leaving = 0;                                        // The number of allocations whose runs are leaving.
  std::map<DemandPtr, bool, ByDemand> feasibility_cache;  // Whether each demand fits in `empty_index`, quotas aside.

  NodeId set_node(const std::string& name, const Machine& machine, const std::string& rack);
  void remove_node(NodeId node);
  void set_health(NodeId node, Health health);

  void enqueue(const Request& request, OwnerId owner);
  void dequeue(const Request& request, OwnerId owner);

  void allocate(NodeId node, Allocation allocation, Time now);
  void release(NodeId node, RunId run, Time now);
  void set_in_cell(NodeId node, RunId run, bool in_cell, Time now);

  bool has_work() const {
    return !woken.empty() || node_index.has_freed_capacity() || !freed_capacity.empty() || seniority_waived;
  }
  // Makes the next pass try the class, whether or not any node has gained room.
  void wake(EqClassId eq_class);
  // Wakes the project's classes that wait for a quota, but for those that still need more than it leaves.
  void wake_quota_waiters(const ProjectTable& projects, ProjectId project_id);

  // Wakes every class, and forgets which are feasible. Call it after a change to the nodes, guarantees or quotas.
  void reevaluate_all();
  // Works out which kinds of node suit the class and whether it is infeasible, unless that is known already.
  void check_feasibility(EquivalenceClass& eq_class, const ProjectTable& projects);

  // Returns where the run would go if the pool were empty and its owner had nothing else.
  std::optional<NodeFits> place_if_empty(const Demand& demand, const std::optional<Load>& ceiling,
                                         bool without_gpus = false) const;
  bool is_feasible(const DemandPtr& demand);  // Returns whether the run fits in the empty pool, quotas aside.

  void drop_reservation(EqClassId eq_class);
  void drop_reservations_on(NodeId node);

  void drop_hold(RunId run, bool is_spare);
  // Takes the node out of every hold or, with `spares_only`, out of the holds of spares.
  void drop_holds_on(NodeId node, bool spares_only);

 private:
  void free_places(const Reservation& reservation);
};

// Returns the most that each of a run's jobs should take of what its quotas leave, or nothing where that could make no
// difference.
std::optional<Load> cap_for(const Demand& demand, const std::optional<Load>& headroom);

}  // namespace inspan::scheduler
