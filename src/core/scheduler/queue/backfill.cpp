#include "core/scheduler/queue/backfill.h"

#include <algorithm>

namespace inspan::scheduler {
namespace {

constexpr int kMaxClassesConsidered = 8;

double seconds_in(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Returns whether `healing` is the class of a healing run that `other` could evict. Such a run is tried first, but
// nothing is kept from `other` for it.
bool heals_beneath(const Ranking& ranking, const EquivalenceClass& healing, const EquivalenceClass& other) {
  return healing.heals && healing.demand->preemptible && ranking.outranks(other, healing);
}

// Returns whether `eq_class` must not delay `ahead`, by their places in the queue.
bool must_let_pass(const Pool& pool, const Ranking& ranking, const EquivalenceClass& ahead,
                   const EquivalenceClass& eq_class) {
  return ranking.is_ahead(ahead, eq_class) && !heals_beneath(ranking, ahead, eq_class) &&
         !pool.hold_waiver.covers(ahead.demand->healing, *eq_class.demand);
}

// Returns whether `a` gets a reservation before `b` does.
bool reserves_before(const Ranking& ranking, const EquivalenceClass& a, const EquivalenceClass& b) {
  return !heals_beneath(ranking, a, b) && (ranking.is_ahead(a, b) || heals_beneath(ranking, b, a));
}

// Returns the first class, not among `seen`, that `eq_class` would overtake on those kinds of node. A class that is
// behind counts too if it is larger and was waiting first. Otherwise users who each ask for little could keep it out
// for ever.
std::optional<EqClassId> first_class_ahead(const Pool& pool, const Ranking& ranking, const EquivalenceClass& eq_class,
                                           KindMask kinds, const std::vector<EqClassId>& seen) {
  const EquivalenceClasses& eq_classes = pool.queue.eq_classes();
  const std::int64_t weight = eq_class.least.weight();
  std::optional<EqClassId> first;
  for (const auto& [key, shape_group] : pool.queue.shape_groups()) {
    if ((shape_group.need.kinds & kinds) == 0) continue;
    for (const auto& [who, owner_queue] : shape_group.owner_queues) {
      // The rest of an owner queue's classes are behind its first, and much like it.
      const auto own = std::ranges::find_if(owner_queue.eq_classes, [&](const auto& entry) {
        const EquivalenceClass& other = eq_classes[entry.second];
        return !other.infeasible && &other != &eq_class && std::ranges::count(seen, entry.second) == 0;
      });
      if (own == owner_queue.eq_classes.end()) continue;
      const EquivalenceClass& other = eq_classes[own->second];
      if (first && !reserves_before(ranking, other, eq_classes[*first])) continue;
      if (must_let_pass(pool, ranking, other, eq_class) ||
          (!pool.seniority_waived && !eq_class.heals && ranking.is_senior(other, eq_class) &&
           other.least.weight() > weight && !ranking.outranks(eq_class, other))) {
        first = own->second;
      }
    }
  }
  return first;
}

// Keeps the class off what is held for other runs.
void respect_holds(const Pool& pool, const Ranking& ranking, const EquivalenceClass& eq_class, NodeAccess& access) {
  for (const auto& [key, hold] : pool.holds) {
    if (must_respect_hold(ranking.projects, hold, eq_class.owner, eq_class.priority, *eq_class.demand) &&
        (hold.is_spare || !pool.hold_waiver.covers(hold.holder, *eq_class.demand)))
      access.respect(hold, pool.node_index);
  }
}

// Plans a reservation on the nodes where the class's run can start soonest. A job without a time limit is expected to
// last as long again as it has so far, and at least an hour.
std::optional<Reservation> plan_reservation(const Pool& pool, const Ranking& ranking, EqClassId class_id,
                                            KindMask kinds) {
  const EquivalenceClass& eq_class = pool.queue.eq_classes()[class_id];
  const Time now = ranking.now;
  const auto makes_way = [&](const Allocation& allocation) {
    return allocation.phase == Phase::leaving ||
           (allocation.preemptible &&
            ranking.projects.outranks(eq_class.owner, eq_class.priority, allocation.owner, allocation.priority));
  };
  const auto wait_for = [&](const Allocation& allocation) -> std::optional<double> {
    if (allocation.in_cell) return std::nullopt;
    if (makes_way(allocation)) return 0;
    if (allocation.ends != Time::max()) return seconds_in(std::max(allocation.ends - now, Duration()));
    return seconds_in(std::max<Duration>(now - allocation.since, std::chrono::hours(1)));
  };
  NodeAccess access{.kinds = kinds, .cap = cap_for(*eq_class.demand, ranking.headroom(eq_class))};
  if (!eq_class.need.preemptible) access.fence.emplace(pool.node_index);
  respect_holds(pool, ranking, eq_class, access);
  const auto node_fits = place_displacing(pool.node_index, pool.mix, *eq_class.demand, access,
                                          {wait_for, [](const Allocation& /*unused*/) { return false; }, true});
  if (!node_fits) return std::nullopt;

  Reservation reservation{.eq_class = class_id, .start_by = now};
  std::int64_t largest = 0;
  for (const NodeFit& node_fit : *node_fits) {
    const Node& node = pool.node_index.node(node_fit.node);
    reservation.kinds |= kind_bit(node.node_class);
    reservation.places[node_fit.node] = node_fit.use;
    for (const RunId run : node_fit.displaced) {
      const Allocation& allocation = *node.allocation(run);
      reservation.awaited.insert(run);
      largest = std::max(largest, allocation.weight);
      if (!makes_way(allocation)) reservation.start_by = std::max(*reservation.start_by, allocation.ends);
    }
  }
  if (reservation.start_by == Time::max()) reservation.start_by.reset();
  if (reservation.awaited.empty()) return std::nullopt;
  reservation.accumulating = reservation.awaited.size() > 1 || largest < load_of(*node_fits).weight();
  reservation.review_at = now + reservation.review_interval;
  return reservation;
}

bool same_nodes(const Reservation& a, const Reservation& b) {
  const auto node = [](const auto& place) { return place.first; };
  return std::ranges::equal(a.places, b.places, {}, node, node);
}

// Adds the reservation, in place of the class's last one and of any other on the same kinds of node.
void install_reservation(Pool& pool, Reservation reservation, Time now) {
  if (const auto before = pool.reservations.find(reservation.eq_class); before != pool.reservations.end()) {
    reservation.accumulating |= before->second.accumulating;
    reservation.review_interval = std::min<Duration>(
        before->second.review_interval * (same_nodes(reservation, before->second) ? 1 : 2), std::chrono::years(1));
    reservation.review_at = now + reservation.review_interval;
  }
  std::vector<EqClassId> replaced;
  for (const auto& [eq_class, other] : pool.reservations) {
    if (eq_class == reservation.eq_class || (other.kinds & reservation.kinds) != 0) replaced.push_back(eq_class);
  }
  for (const EqClassId eq_class : replaced) pool.drop_reservation(eq_class);
  pool.reservations.emplace(reservation.eq_class, std::move(reservation));
}

}  // namespace

bool must_respect(const Pool& pool, const Ranking& ranking, const Reservation& reservation,
                  const EquivalenceClass& eq_class) {
  const EquivalenceClass& reserved_for = pool.queue.eq_classes()[reservation.eq_class];
  return &reserved_for != &eq_class &&
         (must_let_pass(pool, ranking, reserved_for, eq_class) || heals_beneath(ranking, eq_class, reserved_for) ||
          (reservation.accumulating && !eq_class.heals && !ranking.outranks(eq_class, reserved_for)));
}

bool must_respect_hold(const ProjectTable& projects, const Reservation& hold, OwnerId owner, int priority,
                       const Demand& demand) {
  const auto& rank = hold.yields_above;
  return hold.holder != demand.healing && !(hold.is_spare && demand.preemptible) &&
         !(rank && projects.outranks(owner, priority, rank->first, rank->second));
}

NodeAccess access_for(const Pool& pool, const Ranking& ranking, const EquivalenceClass& eq_class, const Need& need) {
  NodeAccess access{.cap = cap_for(*eq_class.demand, ranking.headroom(eq_class))};
  if (!need.preemptible) access.fence.emplace(pool.node_index);
  for (const auto& [reserved_for, reservation] : pool.reservations) {
    if (must_respect(pool, ranking, reservation, eq_class) && !reservation.allows_backfill(need.gone_by(ranking.now)))
      access.respect(reservation, pool.node_index);
  }
  respect_holds(pool, ranking, eq_class, access);
  return access;
}

bool reserve_for_those_ahead(Pool& pool, const Ranking& ranking, EqClassId eq_class, const NodeFits& node_fits) {
  if (pool.queue.class_count() < 2) return false;
  const EquivalenceClass& overtaker = pool.queue.eq_classes()[eq_class];
  KindMask unreserved = 0;
  for (const NodeFit& node_fit : node_fits) unreserved |= kind_bit(pool.node_index.node(node_fit.node).node_class);
  bool made = false;
  for (std::vector<EqClassId> seen; unreserved != 0 && seen.size() < kMaxClassesConsidered;) {
    const std::optional<EqClassId> class_id = first_class_ahead(pool, ranking, overtaker, unreserved, seen);
    if (!class_id) break;
    seen.push_back(*class_id);
    EquivalenceClass& first = pool.queue.eq_classes()[*class_id];
    pool.check_feasibility(first, ranking.projects);
    const auto own = pool.reservations.find(*class_id);
    if (own != pool.reservations.end() && ranking.now < own->second.review_at) {
      if (must_respect(pool, ranking, own->second, overtaker)) unreserved &= ~own->second.kinds;
      continue;
    }
    // A preemptible healing run replaces no other run's reservation. It is ahead of runs that are ahead of those that
    // may replace its own, so three runs could otherwise replace each other's for ever.
    const bool replaces_none = first.heals && first.demand->preemptible;
    KindMask taken = 0;
    for (const auto& [reserved_for, reservation] : pool.reservations) {
      if ((replaces_none && reserved_for != *class_id) || must_respect(pool, ranking, reservation, first))
        taken |= reservation.kinds;
    }
    unreserved &= ~taken;
    if (first.infeasible || (first.need.kinds & unreserved) == 0) continue;

    std::optional<Reservation> reservation = plan_reservation(pool, ranking, *class_id, first.need.kinds & ~taken);
    if (!ranking.is_ahead(first, overtaker) && !(reservation && reservation->accumulating) &&
        own == pool.reservations.end()) {
      pool.seniority_waived = true;
      break;
    }
    if (!reservation) continue;
    unreserved &= ~reservation->kinds;
    install_reservation(pool, std::move(*reservation), ranking.now);
    made = true;
  }
  return made;
}

void QuotaReservations::find_first_blocked(ProjectId project_id) {
  const ProjectTable& projects = ranking_.projects;
  const auto quota_waiters = pool_.quota_waiters.find(project_id);
  if (!found_.insert(project_id).second || quota_waiters == pool_.quota_waiters.end()) return;
  for (const EqClassId class_id : quota_waiters->second) {
    if (!pool_.queue.eq_classes().contains(class_id)) break;
    const EquivalenceClass& eq_class = pool_.queue.eq_classes()[class_id];
    if (!eq_class.over_quota || eq_class.infeasible) continue;
    const auto consider = [&](FirstBlocked& first, const Load& room) {
      if (eq_class.least.within(room) ||
          (first.eq_class != nullptr && !reserves_before(ranking_, eq_class, *first.eq_class)))
        return;
      first = {&eq_class, Load{{}, eq_class.least.cpus, eq_class.least.memory, eq_class.least.runs}.within(room)};
    };
    const Owner& owner = projects.owner(eq_class.owner);
    const ProjectState& project = projects.project(owner.project_id);
    const Load own_room = room_under(owner.quota, owner.held);
    consider(by_owner_[eq_class.owner], own_room);
    // A class that its own user's quota stops reserves none of the project's quota.
    if (eq_class.least.within(own_room))
      consider(by_project_[owner.project_id], room_under(project.policy.limits.project, project.held));
  }
}

// Returns whether the class's run would be gone by the time that `first` has enough quota anyway.
bool QuotaReservations::ends_in_time(const EquivalenceClass& eq_class, const EquivalenceClass& first,
                                     bool of_owner) const {
  const Time gone_by = eq_class.demand->gone_by(ranking_.now);
  if (gone_by == Time::max()) return false;
  const Owner& owner = ranking_.projects.owner(first.owner);
  const ProjectState& project = ranking_.projects.project(owner.project_id);
  Load room = of_owner ? room_under(owner.quota, owner.held) : room_under(project.policy.limits.project, project.held);
  for (const auto& [end, run] : project.ending) {
    if (!of_owner || run.first == first.owner) room += run.second;
    if (first.least.within(room)) return gone_by <= end.first;
  }
  return false;
}

// Returns a healing class that waits for a node, and whose quota this class would use up meanwhile.
const EquivalenceClass* QuotaReservations::healing_class_delayed_by(const EquivalenceClass& eq_class) {
  if (eq_class.heals || pool_.holds.empty()) return nullptr;
  if (!healing_) {
    healing_.emplace();
    for (const EqClassId id : pool_.queue.eq_classes().ids()) {
      const EquivalenceClass& each = pool_.queue.eq_classes()[id];
      if (each.live && each.heals && pool_.holds.contains({each.demand->healing, false})) healing_->push_back(&each);
    }
  }
  const ProjectTable& projects = ranking_.projects;
  const Owner& owner = projects.owner(eq_class.owner);
  const ProjectState& project = projects.project(owner.project_id);
  Load of_project = eq_class.least;
  Load of_owner = eq_class.least;
  for (const EquivalenceClass* healing : *healing_) {
    if (projects.owner(healing->owner).project_id != owner.project_id) continue;
    if (heals_beneath(ranking_, *healing, eq_class)) continue;
    of_project += healing->least;
    if (healing->owner == eq_class.owner) of_owner += healing->least;
    if (!of_project.within(room_under(project.policy.limits.project, project.held)) ||
        !of_owner.within(room_under(owner.quota, owner.held)))
      return healing;
  }
  return nullptr;
}

const EquivalenceClass* QuotaReservations::class_delayed_by(const EquivalenceClass& eq_class) {
  if (!ranking_.headroom(eq_class)) return nullptr;
  if (const EquivalenceClass* healing = healing_class_delayed_by(eq_class)) return healing;
  find_first_blocked(ranking_.projects.owner(eq_class.owner).project_id);
  for (const bool of_owner : {false, true}) {
    const FirstBlocked& first =
        of_owner ? by_owner_[eq_class.owner] : by_project_[ranking_.projects.owner(eq_class.owner).project_id];
    if (first.eq_class == nullptr || !must_let_pass(pool_, ranking_, *first.eq_class, eq_class) ||
        (first.gpus_only && eq_class.least.gpus.value == 0))
      continue;
    if (!ends_in_time(eq_class, *first.eq_class, of_owner)) return first.eq_class;
  }
  return nullptr;
}

}  // namespace inspan::scheduler
