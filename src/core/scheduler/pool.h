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
#include "core/scheduler/queue/openings.h"
#include "core/scheduler/queue/queue.h"
#include "core/scheduler/queue/reservation.h"

namespace inspan::scheduler {

// The Scheduler owns every pool. Ids of equivalence classes are indices into `queue.eq_classes()`.
struct Pool {
  Books books;
  Books empty;  // The same nodes, all ready and with no allocations. They show what could ever run.
  Mix mix;
  Queue queue;
  std::map<int, Hold> holds;  // The backfill reservations, by equivalence class.

  // These three hold the progress of a scheduling pass, and are cleared when it ends. They are the classes that must be
  // tried, the nodes that have gained room, and whether the pass has given up making reservations for classes that are
  // only senior (see Ranking::is_senior).
  std::vector<int> due;
  Openings openings;
  bool seniors_waived = false;

  std::int64_t gains = 0;  // The epoch goes up each time that a pass finds that nodes have gained room.
  // By project, the classes that are over or near a quota, and some that no longer are.
  std::map<int, std::set<int>> limited;

  std::map<std::pair<int, int>, int> evictable;  // The number of evictable allocations, by owner and priority.
  int leaving = 0;  // The number of allocations whose runs are leaving.
  std::map<DemandPtr, bool, ByDemand> possible;  // Whether each demand fits in `empty_index`, quotas aside.

  NodeId set_node(const std::string& name, const Machine& machine, const std::string& rack);
  void remove_node(NodeId node);
  void set_health(NodeId node, Health health);

  void enqueue(const Request& request, int owner);
  void dequeue(const Request& request, int owner);

  void book(NodeId node, Tenant tenant, Time now);
  void release(NodeId node, RunId run, Time now);
  void set_seated(NodeId node, RunId run, bool seated, Time now);

  bool has_work() const { return !due.empty() || books.has_news() || !openings.empty() || seniors_waived; }
  // Makes the next pass try the class, whether or not any node has gained room.
  void wake(int line);
  // Wakes the project's classes that wait for a quota, but for those that still need more than it leaves.
  void wake_limited(const Teams& teams, int team);

  // Wakes every class, and forgets which are feasible. Call it after a change to the nodes, guarantees or quotas.
  void reconsider();
  // Works out which kinds of node suit the class and whether it is infeasible, unless that is known already.
  void learn(Line& line, const Teams& teams);

  // Returns where the run would go if the pool were empty and its owner had nothing else.
  std::optional<Spots> place_if_empty(const Demand& demand, const std::optional<Load>& ceiling,
                                      bool without_gpus = false) const;
  bool can_hold(const DemandPtr& demand);  // Returns whether the run fits in the empty pool, quotas aside.

  void drop_hold(int line);
  void drop_holds_on(NodeId node);
};

// Returns the most that each of a run's jobs should take of what its quotas leave, or nothing where that could make no
// difference.
std::optional<Load> cap_for(const Demand& demand, const std::optional<Load>& headroom);

}  // namespace inspan::scheduler
