// Holds, which keep nodes for a run that is healing, and spares for a run that may have to.
//
// A hold is a reservation that belongs to one run. It allocates nothing, so it is not charged to anybody's fair share.
// But it counts in its owner's quotas, so that the run finds its quota again and nobody holds more than they may use.
// Once the run is back in the queue, `QuotaReservations` keeps that quota for it.
#include <algorithm>
#include <tuple>
#include <utility>

#include "core/scheduler/placement/grants.h"
#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {
namespace {

void add_place(Pool& pool, const Request& request, OwnerId owner, bool is_spare, NodeId node, Use use) {
  const RunId run = request.run;
  Reservation& hold = pool.holds[{run, is_spare}];
  hold.holder = run;
  hold.is_spare = is_spare;
  if (request.demand->preemptible) hold.yields_above = {owner, request.priority};
  // The run's own job may still be there, and its room must not be counted twice.
  hold.awaited = {run};
  hold.kinds |= kind_bit(pool.node_index.node(node).node_class);
  hold.places[node] = std::move(use);
}

// Gives up the run's spares that have gone to work which it cannot evict, such as another project's guaranteed work.
void drop_occupied_spares(Pool& pool, RunId run) {
  const auto spares = pool.holds.find({run, true});
  if (spares == pool.holds.end()) return;
  std::erase_if(spares->second.places, [&](const auto& place) {
    const Node& node = pool.node_index.node(place.first);
    Room room = node.free;
    for (const Allocation& allocation : node.allocations) {
      if (allocation.is_evictable() || allocation.phase == Phase::leaving) room += allocation.use;
    }
    if (room.can_fit(place.second)) return false;
    pool.node_index.mark_freed(node.id);
    return true;
  });
}

// Returns the demand of one more job like those that the run has.
Demand spare_demand(const RunEntry& run_entry, const Node& host) {
  Demand demand = *run_entry.request->demand;
  DemandPart& part = demand.parts.front();
  part.nodes = 1;
  demand.max_nodes = 0;
  demand.preferred.clear();
  demand.healing = {};
  const auto gpus = static_cast<int>(host.allocation(run_entry.request->run)->use.devices.size());
  if (part.resources.gpu && part.resources.gpu->count.contains(gpus)) part.resources.gpu->count = {gpus, gpus};
  return demand;
}

}  // namespace

void Scheduler::count_hold(RunId run, bool is_spare, OwnerId owner, const Load& load) {
  if (const auto before = held_quota_.extract({run, is_spare})) {
    projects_.remove_held(before.mapped().first, before.mapped().second);
    wake_quota_waiters(projects_.owner(before.mapped().first).project_id);
  }
  if (load.within({})) return;
  held_quota_[{run, is_spare}] = {owner, load};
  projects_.add_held(owner, load);
}

void Scheduler::hold(const Request& request, const std::vector<Placement>& places) {
  drop_hold(request.run);
  const OwnerId owner = projects_.owner_for(request.project, request.user);
  const auto entry = runs_.find(request.run);
  const bool is_queued = entry != runs_.end() && entry->second.phase <= Phase::nominated;
  // The hold exists even if it has no node, since it also keeps the run's spares.
  cluster_.holds[{request.run, false}].holder = request.run;
  Load released{.runs = entry == runs_.end() ? 1 : 0};
  for (std::size_t job = 0; job < places.size(); ++job) {
    const auto& [name, grant, seat] = places[job];
    if (entry == runs_.end() || (!is_queued && !entry->second.jobs.at(job).node))
      released += {grant.gpus(), grant.cpus, grant.memory};
    if (const std::optional<NodeId> node = node_index().find(name))
      add_place(cluster_, request, owner, false, *node, use_of(grant, node_index().node(*node)));
    const auto cell = seat ? cells_.all.find(CellId(seat->cell)) : cells_.all.end();
    if (cell == cells_.all.end() || seat->member >= std::ssize(cell->second.members)) continue;
    const Node& member = cells_.virtual_node({cell->first, seat->member});
    Use use{grant.cpus, grant.booked_memory.value_or(grant.memory)};
    for (std::size_t at = 0; at < seat->gpus.size() && seat->gpus[at] < std::ssize(member.hardware->gpus); ++at) {
      const DeviceGrant& device = grant.devices.at(at);
      use.devices.push_back({seat->gpus[at], std::min(device.memory, member.hardware->gpus[seat->gpus[at]].memory),
                             device.compute, device.part});
    }
    add_place(cells_.virtual_clusters.at(cell->second.project_id).pool, request, owner, false, member.id,
              std::move(use));
  }
  count_hold(request.run, false, owner, released);
}

void Scheduler::drop_hold(RunId run) {
  if (!cluster_.holds.contains({run, false})) return;
  cluster_.drop_hold(run, false);
  for (auto& [project_id, virtual_cluster] : cells_.virtual_clusters) virtual_cluster.pool.drop_hold(run, false);
  count_hold(run, false, {}, {});
  // Other runs may have been leaving this one its quota.
  if (const auto entry = runs_.find(run); entry != runs_.end())
    wake_quota_waiters(projects_.owner(entry->second.owner).project_id);
  check_spares_ = true;
}

void Scheduler::drop_spares(RunId run) {
  if (runs_with_spares_.erase(run) == 0) return;
  cluster_.drop_hold(run, true);
  for (auto& [project_id, virtual_cluster] : cells_.virtual_clusters) virtual_cluster.pool.drop_hold(run, true);
  count_hold(run, true, {}, {});
}

bool Scheduler::is_held(const std::string& node) const {
  const std::optional<NodeId> id = cluster_.holds.empty() ? std::nullopt : node_index().find(node);
  return id &&
         std::ranges::any_of(cluster_.holds, [&](const auto& entry) { return entry.second.places.contains(*id); });
}

std::vector<std::string> Scheduler::spares_of(RunId run) const {
  std::vector<std::string> names;
  const auto add_from = [&](const Pool& pool) {
    const auto spares = pool.holds.find({run, true});
    if (spares == pool.holds.end()) return;
    for (const auto& [node, use] : spares->second.places) names.push_back(pool.node_index.node(node).name);
  };
  if (!runs_with_spares_.contains(run)) return names;
  add_from(cluster_);
  for (const auto& [project_id, virtual_cluster] : cells_.virtual_clusters) add_from(virtual_cluster.pool);
  return names;
}

// Holds one more spare in the pool, if it has room that is free or has only preemptible work. Returns whether it did.
bool Scheduler::add_spare(Pool& pool, const RunEntry& run_entry) {
  const RunId run = run_entry.request->run;
  const bool is_cluster = &pool == &cluster_;
  const Node& host = node_index().node(*run_entry.jobs.front().node);
  const Demand demand = spare_demand(run_entry, host);
  NodeAccess access;
  if (!demand.preemptible) access.fence.emplace(pool.node_index);
  for (const auto& [key, hold] : pool.holds) access.respect(hold, pool.node_index);
  for (const auto& [eq_class, reservation] : pool.reservations) access.respect(reservation, pool.node_index);
  if (is_cluster) access.site = host.kind->site;
  if (is_cluster && run_entry.jobs.front().member) access.kinds = kind_bit(host.node_class);
  // A run that needs a replacement now goes before one that may need it later.
  for (const auto& [key, hold] : cluster_.holds) {
    const auto healing = key.second ? runs_.end() : runs_.find(key.first);
    if (healing != runs_.end() && healing->second.phase == Phase::waiting &&
        (is_cluster || healing->second.waits_for_cells))
      access.kinds &= ~kinds_for(pool.node_index, *healing->second.request->demand);
  }
  const auto own = pool.holds.find({run, true});
  for (const auto& [name, id] : pool.node_index.by_name()) {
    const Node& node = pool.node_index.node(id);
    const bool is_elsewhere = is_cluster && demand.within == Locality::rack && node.rack != host.rack;
    if (is_elsewhere || node.allocation(run) != nullptr || (own != pool.holds.end() && own->second.places.contains(id)))
      access.barred.push_back(id);
  }
  std::optional<NodeFits> found = place(pool.node_index, pool.mix, demand, access);
  if (!found && !pool.evictable.empty()) {
    found = place_displacing(pool.node_index, pool.mix, demand, access,
                             {[](const Allocation& /*unused*/) { return std::optional<double>(); },
                              [](const Allocation& allocation) { return allocation.is_evictable(); }});
  }
  const std::optional<Load> headroom = projects_.headroom(run_entry.owner);
  if (!found || (headroom && !found->front().use.load().within(*headroom))) return false;
  add_place(pool, *run_entry.request, run_entry.owner, true, found->front().node, std::move(found->front().use));
  return true;
}

// Admits one of several healing runs that each hold nodes and lack others, on nodes that are held for the rest. Returns
// whether it admitted a run. The queue must have been served first, so that no run loses a node that it could have
// used.
bool Scheduler::break_hold_deadlock(Time now) {
  std::vector<const RunEntry*> stranded;
  for (const auto& [key, hold] : cluster_.holds) {
    const auto entry = hold.is_spare ? runs_.end() : runs_.find(hold.holder);
    const auto is_ready = [&](const auto& place) { return node_index().node(place.first).ready(); };
    if (entry != runs_.end() && entry->second.phase == Phase::waiting &&
        entry->second.request->demand->healing.is_set() && std::ranges::any_of(hold.places, is_ready))
      stranded.push_back(&entry->second);
  }
  std::ranges::sort(stranded, {}, [&](const RunEntry* each) {
    return std::tuple(-projects_.rank(each->owner, each->request->priority), each->request->order_id,
                      each->request->run);
  });
  for (const RunEntry* taker : stranded) {
    const Request& request = *taker->request;
    std::set<RunId> holders;
    for (const RunEntry* other : stranded) {
      if (other != taker && !projects_.outranks(other->owner, other->request->priority, taker->owner, request.priority))
        holders.insert(other->request->run);
    }
    if (holders.empty()) continue;
    cluster_.hold_waiver = {request.run, std::move(holders)};
    cluster_.wake(*cluster_.queue.class_of(request, taker->owner));
    const bool has_admitted = admit_opportunistic(now);
    cluster_.hold_waiver = {};
    if (has_admitted) return true;
  }
  return false;
}

// Gives up the spares of runs that neither run nor heal, and finds spares for the running ones that lack some.
void Scheduler::review_spares() {
  for (const RunId run : std::set(runs_with_spares_)) {
    const auto entry = runs_.find(run);
    const bool has_nodes =
        entry != runs_.end() && (entry->second.phase == Phase::running || entry->second.phase == Phase::nominated);
    if (!has_nodes && !cluster_.holds.contains({run, false})) drop_spares(run);
    if (!has_nodes || entry->second.phase != Phase::running || !entry->second.jobs.front().node) continue;
    const RunEntry& run_entry = entry->second;
    const RunEntry::Job& first = run_entry.jobs.front();
    Pool* cells =
        first.member ? &cells_.virtual_clusters.at(projects_.owner(run_entry.owner).project_id).pool : nullptr;
    drop_occupied_spares(cluster_, run);
    if (cells != nullptr) drop_occupied_spares(*cells, run);
    while (true) {
      const auto count = std::ssize(spares_of(run));
      const Load load{first.load.gpus * count, first.load.cpus * count, first.load.memory * count};
      const auto counted = held_quota_.find({run, true});
      const Load before = counted == held_quota_.end() ? Load() : counted->second.second;
      if (!load.within(before) || !before.within(load)) count_hold(run, true, run_entry.owner, load);
      if (count >= run_entry.request->demand->spares) break;
      if ((cells == nullptr || !add_spare(*cells, run_entry)) && !add_spare(cluster_, run_entry)) break;
    }
  }
}

}  // namespace inspan::scheduler
