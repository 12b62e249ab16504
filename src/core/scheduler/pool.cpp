#include "core/scheduler/pool.h"

#include <algorithm>

namespace inspan::scheduler {
namespace {

void count_evictable(Pool& pool, const Allocation& allocation, int change) {
  if (!allocation.is_evictable()) return;
  const std::pair key(allocation.owner, allocation.priority);
  pool.evictable[key] += change;
  if (pool.evictable[key] == 0) pool.evictable.erase(key);
}

}  // namespace

std::optional<Load> cap_for(const Demand& demand, const std::optional<Load>& headroom) {
  if (!headroom) return std::nullopt;
  const int nodes = demand.nodes();
  Load cap{headroom->gpus / nodes, headroom->cpus / nodes, headroom->memory / nodes};
  bool open_ended = false;
  for (const DemandPart& part : demand.parts) {
    const Load least = part.least();
    cap = {std::max(cap.gpus, least.gpus), std::max(cap.cpus, least.cpus), std::max(cap.memory, least.memory)};
    const auto& gpu = part.resources.gpu;
    open_ended |= gpu && (nodes > 1 || gpu->share) && cap.gpus < kWholeGpu * kMaxGpusPerNode;
  }
  constexpr std::int64_t kBeyondAnyNode = INT64_MAX / 8 / 4096;
  cap.cost = std::max(headroom->cost / nodes, {});
  if (!open_ended && std::min({cap.cpus.value, cap.memory.value, cap.cost.value}) > kBeyondAnyNode) return std::nullopt;
  return cap;
}

NodeId Pool::set_node(const std::string& name, const Machine& machine, const std::string& rack) {
  empty_index.set_health(empty_index.set_node(name, machine, rack), Health::ready);
  empty_index.take_freed();
  return node_index.set_node(name, machine, rack);
}

void Pool::remove_node(NodeId node) {
  drop_reservations_on(node);
  for (auto& [key, hold] : holds) hold.places.erase(node);
  empty_index.remove(node);
  node_index.remove(node);
}

void Pool::set_health(NodeId node, Health health) {
  if (health != Health::ready) drop_reservations_on(node);
  if (health != Health::ready) drop_holds_on(node, true);
  node_index.set_health(node, health);
}

void Pool::enqueue(const Request& request, OwnerId owner) {
  mix.observe(*request.demand, node_index);
  const EqClassId eq_class = queue.add(request, owner);
  // A run behind others of its class would fare no better than they have, so only a new head wakes the class.
  if (queue.eq_classes()[eq_class].head.run == request.run) wake(eq_class);
}

void Pool::dequeue(const Request& request, OwnerId owner) {
  const EqClassId class_id = queue.remove(request, owner);
  const bool ended = !queue.eq_classes().contains(class_id) || !queue.eq_classes()[class_id].live;
  if (ended) std::erase(woken, class_id);
  const QueueEntry own{request.order_id, request.run};
  if (ended || own < queue.eq_classes()[class_id].head) drop_reservation(class_id);
}

void Pool::allocate(NodeId node, Allocation allocation, Time now) {
  if (!allocation.in_cell) queue.charge(allocation.owner, allocation.charge, now);
  count_evictable(*this, allocation, 1);
  if (allocation.phase == Phase::leaving) ++leaving;
  // The allocation may break up a cell that runs behind a reservation had to leave whole. They can then use the rest.
  if (allocation.is_non_preemptible() && !reservations.empty() && node_index.node(node).free_cells != CellCounts{})
    node_index.mark_freed(node);
  node_index.allocate(node, std::move(allocation));
}

void Pool::release(NodeId node, RunId run, Time now) {
  const Allocation allocation = node_index.release(node, run);
  if (!allocation.in_cell) queue.charge(allocation.owner, -allocation.charge, now);
  count_evictable(*this, allocation, -1);
  if (allocation.phase == Phase::leaving) --leaving;
}

void Pool::set_in_cell(NodeId node, RunId run, bool in_cell, Time now) {
  node_index.amend(node, run, [&](Allocation& allocation) {
    count_evictable(*this, allocation, -1);
    allocation.in_cell = in_cell;
    count_evictable(*this, allocation, 1);
    queue.charge(allocation.owner, in_cell ? -allocation.charge : allocation.charge, now);
  });
  node_index.mark_freed(node);
}

void Pool::wake(EqClassId eq_class) {
  EquivalenceClass& own = queue.eq_classes()[eq_class];
  queue.set_over_quota(eq_class, false);
  own.near_quota = false;
  if (!std::exchange(own.woken, true)) woken.push_back(eq_class);
}

void Pool::wake_quota_waiters(const ProjectTable& projects, ProjectId project_id) {
  const auto eq_classes = quota_waiters.find(project_id);
  if (eq_classes == quota_waiters.end()) return;
  std::erase_if(eq_classes->second, [&](EqClassId class_id) {
    if (!queue.eq_classes().contains(class_id)) return true;
    const EquivalenceClass& eq_class = queue.eq_classes()[class_id];
    if (!(eq_class.over_quota || eq_class.near_quota) || projects.owner(eq_class.owner).project_id != project_id)
      return true;
    const std::optional<Load> headroom = projects.headroom(eq_class.owner);
    if (eq_class.over_quota && headroom && !eq_class.least.within(*headroom)) return false;
    wake(class_id);
    return true;
  });
}

void Pool::reevaluate_all() {
  feasibility_cache.clear();
  for (auto& [key, shape_group] : queue.shape_groups()) shape_group.need.kinds = kAnyKind;
  for (const EqClassId class_id : queue.eq_classes().ids()) {
    EquivalenceClass& eq_class = queue.eq_classes()[class_id];
    if (!eq_class.live) continue;
    eq_class.feasibility_known = eq_class.infeasible = false;
    eq_class.need.kinds = kAnyKind;
    wake(class_id);
  }
}

void Pool::check_feasibility(EquivalenceClass& eq_class, const ProjectTable& projects) {
  if (std::exchange(eq_class.feasibility_known, true)) return;
  queue.shape_groups().at(eq_class.shape).need.kinds = eq_class.need.kinds = kinds_for(node_index, *eq_class.demand);
  const auto ceiling =
      projects.ceiling(projects.project_of(eq_class.owner).policy.name, projects.owner(eq_class.owner).user);
  eq_class.infeasible = ceiling ? !place_if_empty(*eq_class.demand, ceiling) : !is_feasible(eq_class.demand);
}

bool Pool::is_feasible(const DemandPtr& demand) {
  constexpr std::size_t kMaxCacheEntries = 10'000;
  if (feasibility_cache.size() > kMaxCacheEntries) feasibility_cache.clear();
  const auto [entry, is_new] = feasibility_cache.try_emplace(demand);
  if (is_new) entry->second = place_if_empty(*demand, std::nullopt).has_value();
  return entry->second;
}

std::optional<NodeFits> Pool::place_if_empty(const Demand& demand, const std::optional<Load>& ceiling,
                                             bool without_gpus) const {
  NodeAccess access{.without_gpus = without_gpus, .cap = cap_for(demand, ceiling)};
  if (!demand.preemptible) access.fence.emplace(empty_index);
  std::optional<NodeFits> node_fits = place(empty_index, mix, demand, access);
  if (node_fits) node_fits->resize(demand.nodes());
  if (node_fits && ceiling && !load_of(*node_fits).within(*ceiling)) return std::nullopt;
  return node_fits;
}

void Pool::drop_reservation(EqClassId eq_class) {
  const auto dropped = reservations.extract(eq_class);
  if (dropped) free_places(dropped.mapped());
}

void Pool::drop_hold(RunId run, bool is_spare) {
  const auto dropped = holds.extract({run, is_spare});
  if (dropped) free_places(dropped.mapped());
}

void Pool::drop_holds_on(NodeId node, bool spares_only) {
  for (auto& [key, hold] : holds) {
    if ((hold.is_spare || !spares_only) && hold.places.erase(node) > 0) node_index.mark_freed(node);
  }
}

void Pool::free_places(const Reservation& reservation) {
  for (const auto& [node, use] : reservation.places) {
    node_index.mark_freed(node);
    // The node counts towards the guarantees again, which can let other nodes be used.
    node_index.mark_spare(node_index.node(node).node_class);
  }
}

void Pool::drop_reservations_on(NodeId node) {
  const auto found =
      std::ranges::find_if(reservations, [node](const auto& entry) { return entry.second.places.contains(node); });
  if (found != reservations.end()) drop_reservation(found->first);
}

}  // namespace inspan::scheduler
