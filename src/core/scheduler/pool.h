// Nodes, and the queue for them. The cluster is a pool, and so are each project's cells.
//
// Nothing in a pool depends on what happens outside it, but for a project's own limits. That is what makes a guarantee:
// a project's cells admit its runs as a cluster of their own would.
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

struct Pool {
  Books books;
  Books empty;  // the same nodes, all open and with no tenants: what could ever run
  Mix mix;
  Queue queue;
  std::map<int, Hold> holds;  // by line

  // Where a pass has got to. Between passes these are empty.
  std::vector<int> due;
  Openings openings;
  bool seniors_waived = false;

  std::int64_t gains = 0;                // counts the times that nodes have gained room
  std::map<int, std::set<int>> limited;  // by team: its lines that are capped or pinched, and some that were

  std::map<std::pair<int, int>, int> evictable;  // tenants, by owner and priority
  int leaving = 0;                               // tenants
  std::map<DemandPtr, bool, ByDemand> possible;  // what `empty` has said of demands with no limits on them

  NodeId set_node(const std::string& name, const Machine& machine, const std::string& rack);
  void remove_node(NodeId node);
  void set_health(NodeId node, Health health);

  void enqueue(const Request& request, int owner);
  void dequeue(const Request& request, int owner);

  void book(NodeId node, Tenant tenant, Time now);
  void release(NodeId node, RunId run, Time now);
  void set_seated(NodeId node, RunId run, bool seated, Time now);

  bool has_work() const { return !due.empty() || books.has_news() || !openings.empty() || seniors_waived; }
  void wake(int line);
  void wake_limited(const Teams& teams, int team);

  // After a change to the nodes, guarantees or limits: every line is judged anew.
  void reconsider();
  void learn(Line& line, const Teams& teams);

  // Where the run would go if the pool were empty and its owner had nothing else.
  std::optional<Spots> place_if_empty(const Demand& demand, const std::optional<Load>& ceiling,
                                      bool without_gpus = false) const;
  bool can_hold(const DemandPtr& demand);  // the same, with no limits

  void drop_hold(int line);
  void drop_holds_on(NodeId node);
};

// The most that each of a run's jobs should take of what its limits leave, where that could make a difference.
std::optional<Load> cap_for(const Demand& demand, const std::optional<Load>& headroom);

}  // namespace inspan::scheduler
