#include "core/scheduler/queue/scheduling_pass.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/scheduler/placement/victims.h"
#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// A class is tried again after each new reservation and each veto, up to this many times in one scan.
constexpr int kMaxTries = 64;

// A class that the scan is to look at: a woken one, or the next of an owner queue that the freed capacity may help.
struct ScanItem {
  SortKey key;
  EqClassId eq_class;
  ShapeGroup* shape_group = nullptr;  // This is null for a woken class.

  friend bool operator<(const ScanItem& a, const ScanItem& b) { return a.key > b.key; }
};

// What a scan has learnt of a shape group. Classes further back must respect the same reservations or more, and so fare
// no better.
struct ShapeFailures {
  std::vector<Need> needs;
  // Whether the shape itself fits, by the reservations that it must respect.
  std::map<std::vector<std::pair<EqClassId, RunId>>, bool> least_fits;

  bool cover(const Need& need) const {
    return std::ranges::any_of(needs, [&](const Need& failed) {
      return failed.cpus <= need.cpus && failed.memory <= need.memory && failed.time <= need.time;
    });
  }
};

// One scan, in queue order, of the classes that may fit. It lasts only while the order and the node index stay as they
// are.
struct QueueScan {
  Pool& pool;
  const Ranking& ranking;
  const Veto& veto;
  QuotaReservations quota_reservations{pool, ranking};
  std::vector<ScanItem> heap;  // The top of the heap is the first in queue order.
  std::map<const ShapeGroup*, ShapeFailures> failures;

  void set_over_quota(EqClassId class_id) {
    EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
    pool.queue.set_over_quota(class_id, true);
    pool.quota_waiters[ranking.projects.owner(eq_class.owner).project_id].insert(class_id);
    pool.check_feasibility(eq_class, ranking.projects);
    pool.drop_reservation(class_id);
  }

  bool within_limits(EqClassId class_id) {
    const EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
    const std::optional<Load>& headroom = ranking.headroom(eq_class);
    if (!headroom || eq_class.least.within(*headroom)) return true;
    set_over_quota(class_id);
    return false;
  }

  bool may_evict(const EquivalenceClass& eq_class, OwnerId owner, int priority) const {
    return ranking.projects.outranks(eq_class.owner, eq_class.priority, owner, priority);
  }

  // Returns the preemptible runs on a healing run's spares, which it may evict unless they could evict it in turn.
  std::set<RunId> runs_on_spares(const Demand& demand) const {
    std::set<RunId> runs;
    const auto spares = pool.holds.find({demand.healing, true});
    if (spares == pool.holds.end()) return runs;
    for (const auto& [node, use] : spares->second.places) {
      for (const Allocation& allocation : pool.node_index.node(node).allocations) {
        const auto& rank = spares->second.yields_above;
        const bool is_above =
            rank && ranking.projects.outranks(allocation.owner, allocation.priority, rank->first, rank->second);
        if (allocation.is_evictable() && !is_above) runs.insert(allocation.run);
      }
    }
    return runs;
  }

  // Places the run by evicting others. The lowest priorities go first, and among equals those that lose the least work.
  std::optional<NodeFits> place_evicting(const EquivalenceClass& eq_class, const Demand& demand,
                                         const NodeAccess& access) const {
    const auto outranked = [&](const auto& entry) {
      return may_evict(eq_class, entry.first.first, entry.first.second);
    };
    const std::set<RunId> on_spares = runs_on_spares(demand);
    if (on_spares.empty() &&
        (eq_class.priority == 0 || (pool.leaving == 0 && std::ranges::none_of(pool.evictable, outranked))))
      return std::nullopt;
    const auto price = [&](const Allocation& allocation) -> std::optional<double> {
      constexpr double kPerPriority = 1e9;
      if (allocation.is_evictable() && on_spares.contains(allocation.run))
        return eviction_price(allocation, ranking.now);
      if (!allocation.is_evictable() || !may_evict(eq_class, allocation.owner, allocation.priority))
        return std::nullopt;
      const int priority = allocation.owner == eq_class.owner
                               ? allocation.priority
                               : ranking.projects.rank(allocation.owner, allocation.priority);
      return kPerPriority * priority + eviction_price(allocation, ranking.now);
    };
    return place_displacing(
        pool.node_index, pool.mix, demand, access,
        {price, [](const Allocation& allocation) { return allocation.phase == Phase::leaving; }, false, on_spares});
  }

  // Returns whether the class's priority may give it room that a class ahead of it lacks.
  bool outranks_any(const EquivalenceClass& eq_class) const {
    const auto outranked = [&](const auto& reservation) {
      return ranking.outranks(eq_class, pool.queue.eq_classes()[reservation.first]);
    };
    return eq_class.priority > 0 &&
           (!pool.evictable.empty() || !pool.holds.empty() || std::ranges::any_of(pool.reservations, outranked));
  }

  bool fails_like_another(const ShapeGroup& shape_group, const EquivalenceClass& eq_class) const {
    const auto known = failures.find(&shape_group);
    return known != failures.end() && known->second.cover(eq_class.need) && !outranks_any(eq_class) &&
           !pool.reservations.contains(pool.queue.eq_classes().id_of(eq_class));
  }

  std::optional<NodeFits> place_class(const EquivalenceClass& eq_class, const NodeAccess& access) {
    const ShapeGroup& shape_group = pool.queue.shape_groups().at(eq_class.shape);
    const bool typical = heap.size() > 1 && access.barred.empty() && eq_class.demand->parts.size() == 1;
    if (typical && fails_like_another(shape_group, eq_class)) return std::nullopt;
    std::optional<NodeFits> node_fits = place(pool.node_index, pool.mix, *eq_class.demand, access);
    // A class that is barred from a node says nothing about the others of its shape group.
    if (typical && !node_fits && !access.cap && eq_class.demand->barred.empty())
      failures[&shape_group].needs.push_back(eq_class.need);
    const Demand& demand = *eq_class.demand;
    if (node_fits && (std::ssize(*node_fits) >= demand.max_nodes || runs_on_spares(demand).empty())) return node_fits;
    std::optional<NodeFits> evicting = place_evicting(eq_class, demand, access);
    return evicting && (!node_fits || evicting->size() > node_fits->size()) ? std::move(evicting)
                                                                            : std::move(node_fits);
  }

  // Returns whether even the group's least demand would fail, from this class on. It checks only once some class of the
  // group has failed.
  bool rules_out_owner_queue(const ShapeGroup& shape_group, const EquivalenceClass& eq_class) {
    const auto known = failures.find(&shape_group);
    if (known == failures.end()) return false;
    if (known->second.cover(shape_group.need) && !outranks_any(eq_class)) return true;
    NodeAccess access = access_for(pool, ranking, eq_class, shape_group.need);
    access.cap.reset();
    std::vector<std::pair<EqClassId, RunId>> respected;
    respected.reserve(access.reservations.size());
    for (const Reservation* reservation : access.reservations)
      respected.emplace_back(reservation->eq_class, reservation->holder);
    const auto [entry, is_new] = known->second.least_fits.try_emplace(respected);
    if (is_new) entry->second = place(pool.node_index, pool.mix, *eq_class.shape, access).has_value();
    return !entry->second && !place_evicting(eq_class, *eq_class.shape, access);
  }

  void on_no_fit(EqClassId class_id, const NodeAccess& access) {
    EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
    pool.check_feasibility(eq_class, ranking.projects);
    eq_class.near_quota = access.cap.has_value();
    if (eq_class.near_quota) pool.quota_waiters[ranking.projects.owner(eq_class.owner).project_id].insert(class_id);
    const auto own = pool.reservations.find(class_id);
    if (own == pool.reservations.end()) return;
    const bool still_waits = std::ranges::any_of(own->second.places, [&](const auto& place) {
      return std::ranges::any_of(pool.node_index.node(place.first).allocations, [&](const Allocation& allocation) {
        return own->second.awaited.contains(allocation.run);
      });
    });
    if (eq_class.infeasible || !still_waits) pool.drop_reservation(class_id);
  }

  // Records the start, and drops any reservation that the run was free to ignore and has now spoilt.
  void on_accepted(EqClassId class_id, const NodeFits& node_fits) {
    const EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
    pool.queue.note_start(class_id);
    for (const NodeFit& node_fit : node_fits) {
      const auto ignored = std::ranges::find_if(pool.reservations, [&](const auto& entry) {
        return entry.second.places.contains(node_fit.node) && !must_respect(pool, ranking, entry.second, eq_class) &&
               !entry.second.room_beside(pool.node_index.node(node_fit.node)).can_fit(node_fit.use);
      });
      if (ignored != pool.reservations.end()) pool.drop_reservation(ignored->first);
    }
  }

  // Tries the class's first run against its quotas, the free room, the runs ahead of it and the veto.
  std::optional<Proposal> try_class(EqClassId class_id) {
    EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
    if (!eq_class.feasibility_known && pool.feasibility_cache.contains(eq_class.demand))
      pool.check_feasibility(eq_class, ranking.projects);
    if (eq_class.infeasible || !within_limits(class_id)) return std::nullopt;
    if (quota_reservations.class_delayed_by(eq_class) != nullptr) {
      set_over_quota(class_id);
      return std::nullopt;
    }
    std::vector<NodeId> barred;
    for (int tries = 0; tries < kMaxTries; ++tries) {
      NodeAccess access = access_for(pool, ranking, eq_class, eq_class.need);
      access.barred = barred;
      std::optional<NodeFits> node_fits = place_class(eq_class, access);
      if (!node_fits) {
        on_no_fit(class_id, access);
        break;
      }
      // A range of nodes must not grow at the expense of other healing runs.
      if (pool.hold_waiver.taker == eq_class.head.run) node_fits->resize(eq_class.demand->nodes());
      const std::optional<Load>& headroom = ranking.headroom(eq_class);
      while (headroom && std::ssize(*node_fits) > eq_class.demand->nodes() && !load_of(*node_fits).within(*headroom))
        node_fits->pop_back();
      if (headroom && !load_of(*node_fits).within(*headroom)) {
        set_over_quota(class_id);
        break;
      }
      if (reserve_for_those_ahead(pool, ranking, class_id, *node_fits)) {
        reservations_changed = true;
        failures.clear();
        continue;
      }
      Proposal proposal{eq_class.head.run, std::move(*node_fits)};
      if (const std::optional<NodeId> unusable = veto ? veto(proposal) : std::nullopt) {
        barred.push_back(*unusable);
        continue;
      }
      on_accepted(class_id, proposal.node_fits);
      return proposal;
    }
    return std::nullopt;
  }

  // Fills the heap with the woken classes, and the first class of each owner queue that the freed capacity may help.
  void collect_candidates() {
    const std::vector<NodeId> freed = pool.node_index.take_freed();
    const EquivalenceClasses& eq_classes = pool.queue.eq_classes();
    if (!freed.empty()) ++pool.capacity_epoch;
    pool.freed_capacity.update(pool, ranking, freed);
    // A class with a reservation is tried even if it cannot fit, since the reservation may have nothing left to wait
    // for.
    for (const auto& [class_id, reservation] : pool.reservations) {
      const bool concerned = std::ranges::any_of(freed, [&](NodeId node) { return reservation.places.contains(node); });
      if (concerned || (!freed.empty() &&
                        pool.freed_capacity.may_help(pool, ranking, eq_classes[class_id].need, eq_classes[class_id])))
        pool.wake(class_id);
    }
    std::erase_if(pool.woken, [&](EqClassId class_id) {
      return !(pool.queue.eq_classes()[class_id].woken &= within_limits(class_id));
    });
    for (const EqClassId class_id : pool.woken) heap.push_back({ranking.key(eq_classes[class_id]), class_id});
    for (auto& [key, shape_group] : pool.queue.shape_groups()) {
      if (pool.freed_capacity.empty()) break;
      if (!pool.freed_capacity.may_help(shape_group)) continue;
      for (auto& [who, owner_queue] : shape_group.owner_queues) {
        if (owner_queue.tried_epoch == pool.capacity_epoch) continue;
        const EquivalenceClass& first = eq_classes[owner_queue.first()];
        if (pool.freed_capacity.may_help(pool, ranking, shape_group.need, first))
          heap.push_back({ranking.key(first), owner_queue.first(), &shape_group});
      }
    }
    std::make_heap(heap.begin(), heap.end());
  }

  bool is_worth_trying(const ShapeGroup& shape_group, const EquivalenceClass& eq_class) const {
    return eq_class.tried_epoch != pool.capacity_epoch && !eq_class.woken && !eq_class.infeasible &&
           !eq_class.over_quota && pool.freed_capacity.may_help(pool, ranking, eq_class.need, eq_class) &&
           (eq_class.demand->parts.size() > 1 || !fails_like_another(shape_group, eq_class));
  }

  // Pushes the owner queue's next class that is worth trying, or marks the whole owner queue as tried.
  void advance_owner_queue(const ScanItem& item, bool ruled_out) {
    const EquivalenceClasses& eq_classes = pool.queue.eq_classes();
    const EquivalenceClass& eq_class = eq_classes[item.eq_class];
    const auto entry = item.shape_group->owner_queues.find({eq_class.owner, eq_class.priority});
    if (entry == item.shape_group->owner_queues.end()) return;
    OwnerQueue& owner_queue = entry->second;
    const auto next = std::find_if(
        ruled_out ? owner_queue.eq_classes.end() : owner_queue.eq_classes.upper_bound({eq_class.head, item.eq_class}),
        owner_queue.eq_classes.end(),
        [&](const auto& each) { return is_worth_trying(*item.shape_group, eq_classes[each.second]); });
    if (next == owner_queue.eq_classes.end()) {
      owner_queue.tried_epoch = pool.capacity_epoch;
      return;
    }
    heap.push_back({ranking.key(eq_classes[next->second]), next->second, item.shape_group});
    std::push_heap(heap.begin(), heap.end());
  }

  // Returns the first run that fits. The scan stops early if reservations or free room change, since the candidates
  // must then be collected again.
  std::optional<Proposal> run() {
    collect_candidates();
    while (!heap.empty() && !reservations_changed && !pool.node_index.has_freed_capacity()) {
      const ScanItem item = heap.front();
      EquivalenceClass& eq_class = pool.queue.eq_classes()[item.eq_class];
      const bool ruled_out = item.shape_group != nullptr && rules_out_owner_queue(*item.shape_group, eq_class);
      if (item.shape_group == nullptr ? eq_class.woken : !ruled_out && is_worth_trying(*item.shape_group, eq_class)) {
        if (std::optional<Proposal> proposal = try_class(item.eq_class)) return proposal;
        eq_class.woken = false;
        eq_class.tried_epoch = pool.capacity_epoch;
      }
      std::pop_heap(heap.begin(), heap.end());
      heap.pop_back();
      if (item.shape_group != nullptr) advance_owner_queue(item, ruled_out);
    }
    return std::nullopt;
  }

  bool reservations_changed = false;
};

}  // namespace

std::optional<Proposal> next_proposal(Pool& pool, const ProjectTable& projects, Time now, const Veto& veto) {
  if (pool.queue.size() == 0) pool.node_index.take_freed();
  for (bool finished = pool.queue.size() == 0 || !pool.has_work(); !finished;) {
    const Ranking ranking(pool.queue, projects, now);
    QueueScan scan{pool, ranking, veto};
    std::optional<Proposal> proposal = scan.run();
    std::erase_if(pool.woken, [&](EqClassId class_id) { return !pool.queue.eq_classes()[class_id].woken; });
    if (proposal) return proposal;
    finished = scan.heap.empty() && pool.woken.empty() && !pool.node_index.has_freed_capacity();
  }
  pool.freed_capacity = {};
  pool.seniority_waived = false;
  return std::nullopt;
}

}  // namespace inspan::scheduler
