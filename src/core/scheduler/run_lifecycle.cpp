// A run's way through the scheduler: it is queued, admitted, started, perhaps evicted, and released.
#include <algorithm>
#include <utility>

#include "core/scheduler/guarantees/cell_binding.h"
#include "core/scheduler/placement/grants.h"
#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

// Puts the run in its project's queue too, if the cells could ever hold it. A cluster of the project's own would refuse
// any other run, so such a run must not shape the packing score there.
void Scheduler::queue_for_cells(RunEntry& run_entry) {
  if (run_entry.waits_for_cells || cells_for(*run_entry.request) == nullptr) return;
  Pool& pool = cells_.virtual_clusters.at(projects_.owner(run_entry.owner).project_id).pool;
  run_entry.waits_for_cells = pool.is_feasible(run_entry.request->demand);
  if (run_entry.waits_for_cells) pool.enqueue(*run_entry.request, run_entry.owner);
}

void Scheduler::add_to_queues(RunEntry& run_entry) {
  run_entry.phase = Phase::waiting;
  queue_for_cells(run_entry);
  cluster_.enqueue(*run_entry.request, run_entry.owner);
}

void Scheduler::remove_from_queues(RunEntry& run_entry) {
  if (std::exchange(run_entry.waits_for_cells, false))
    cells_.virtual_clusters.at(projects_.owner(run_entry.owner).project_id)
        .pool.dequeue(*run_entry.request, run_entry.owner);
  cluster_.dequeue(*run_entry.request, run_entry.owner);
}

void Scheduler::wake_quota_waiters(ProjectId project_id) {
  cluster_.wake_quota_waiters(projects_, project_id);
  if (const auto virtual_cluster = cells_.virtual_clusters.find(project_id);
      virtual_cluster != cells_.virtual_clusters.end())
    virtual_cluster->second.pool.wake_quota_waiters(projects_, project_id);
}

// Admits the next run that fits in the project's cells, and binds those cells to hardware. Returns whether there was
// such a run.
bool Scheduler::admit_guaranteed(ProjectId project_id, Time now) {
  Pool& pool = cells_.virtual_clusters.at(project_id).pool;
  std::vector<BoundFit> bound_fits;
  const auto proposal = next_proposal(pool, projects_, now, [&](const Proposal& offered) -> std::optional<NodeId> {
    auto bound =
        bind_to_hardware(cells_, cluster_, project_id, *runs_.at(offered.run).request->demand, offered.node_fits, now);
    if (!bound) return bound.error();
    bound_fits = std::move(*bound);
    return std::nullopt;
  });
  if (!proposal) return false;
  RunEntry& run_entry = runs_.at(proposal->run);
  const Demand& demand = *run_entry.request->demand;
  NodeFits node_fits;
  std::vector<Placement> placements;
  for (int job = 0; job < std::ssize(bound_fits); ++job) {
    const NodeFit& node_fit = node_fits.emplace_back(std::move(bound_fits[job].node_fit));
    const Node& host = node_index().node(node_fit.node);
    placements.push_back(
        {host.name,
         grant_of(demand, demand.part_of(job), node_fit.use, host, pool.node_index.node(proposal->node_fits[job].node)),
         std::move(bound_fits[job].binding)});
    cluster_.drop_reservations_on(host.id);
  }
  admit(run_entry, node_fits, std::move(placements), now);
  return true;
}

// Gives a run as many GPUs as its range allows, if it is on a machine that was rented for it alone.
void Scheduler::take_spare_gpus(const RunEntry& run_entry, NodeFit& node_fit) const {
  const Node& host = node_index().node(node_fit.node);
  const Demand& demand = *run_entry.request->demand;
  const DemandPart& part = demand.parts.front();
  const bool is_own = host.kind->is_rented() && host.hardware->lease->sole_run == run_entry.request->run;
  if (!is_own || !host.allocations.empty() || demand.is_gang() || !part.resources.gpu || part.share() != nullptr)
    return;
  const GpuMask suited = *suited_gpus(demand, part, *host.kind);
  const std::optional<Load> headroom = projects_.headroom(run_entry.owner);
  for (int count = std::min(std::popcount(suited), part.resources.gpu->count.max.value_or(INT32_MAX));
       count > std::ssize(node_fit.use.devices); --count) {
    const auto use = fit({demand, part, count, &cluster_.mix}, host, host.free, suited);
    if (use && (!headroom || use->load().within(*headroom))) node_fit.use = *use;
  }
}

// Admits the next run that fits in the cluster, outside any cell. Returns whether there was such a run.
bool Scheduler::admit_opportunistic(Time now) {
  auto proposal = next_proposal(cluster_, projects_, now, nullptr);
  if (!proposal) return false;
  RunEntry& run_entry = runs_.at(proposal->run);
  const Demand& demand = *run_entry.request->demand;
  take_spare_gpus(run_entry, proposal->node_fits.front());
  std::vector<Placement> placements;
  for (int job = 0; job < std::ssize(proposal->node_fits); ++job) {
    const NodeFit& node_fit = proposal->node_fits[job];
    const Node& host = node_index().node(node_fit.node);
    placements.push_back({host.name, grant_of(demand, demand.part_of(job), node_fit.use, host, host)});
  }
  admit(run_entry, proposal->node_fits, std::move(placements), now);
  return true;
}

void Scheduler::count_against_quota(RunEntry& run_entry, Time since) {
  const std::optional<Duration>& limit = run_entry.request->demand->max_duration;
  run_entry.load.runs = 1;
  run_entry.ends = limit ? since + *limit : Time::max();
  projects_.add_held(run_entry.owner, {.runs = 1});
  if (run_entry.request->demand->spares > 0) runs_with_spares_.insert(run_entry.request->run);
  check_spares_ = true;
  projects_.set_end(run_entry.owner, run_entry.request->run, Time::max(), run_entry.ends, run_entry.load);
}

// Allocates the run's room and evicts its victims. The run starts if the room is free, and is nominated otherwise.
void Scheduler::admit(RunEntry& run_entry, const NodeFits& node_fits, std::vector<Placement> placements, Time now) {
  const RunId run = run_entry.request->run;
  const auto fits_now = [&](int job) {
    const Node& host = node_index().node(node_fits[job].node);
    return node_fits[job].displaced.empty() && host.free.can_fit(node_fits[job].use) &&
           !busy_port(run_entry.request->demand->part_of(job), host);
  };
  bool at_once = true;
  for (int job = 0; job < std::ssize(node_fits); ++job) at_once &= fits_now(job);
  remove_from_queues(run_entry);
  drop_hold(run);
  drop_spares(run);
  run_entry.phase = at_once ? Phase::running : Phase::nominated;
  run_entry.load = load_of(node_fits);
  run_entry.jobs.assign(node_fits.size(), {});
  count_against_quota(run_entry, now);
  for (int job = 0; job < std::ssize(node_fits); ++job)
    allocate(run_entry, job, node_fits[job].node, node_fits[job].use, placements[job], now, now);
  if (at_once) return decisions_.push_back({Decision::Kind::start, run, std::move(placements)});

  std::set<RunId> victims;
  for (const NodeFit& node_fit : node_fits) victims.insert(node_fit.displaced.begin(), node_fit.displaced.end());
  for (const RunId victim : victims) evict(runs_.at(victim), run, now);
  run_entry.nominated = std::move(placements);
  if (can_start(run_entry)) return start(run_entry);
  nominated_runs_.insert(run);
  decisions_.push_back({Decision::Kind::nominate, run, run_entry.nominated});
}

void Scheduler::allocate(RunEntry& run_entry, int job, NodeId host, Use use, const Placement& placement, Time since,
                         Time now) {
  const Request& request = *run_entry.request;
  RunEntry::Job& own = run_entry.jobs[job] = {
      host,
      std::nullopt,
      {placement.grant.gpus(), use.cpus, use.memory, 0, placement.grant.price.value_or(Microdollars{})}};
  projects_.add_held(run_entry.owner, own.load);
  Allocation allocation{.run = request.run,
                        .job = job,
                        .use = std::move(use),
                        .ports = {placement.grant.ports.begin(), placement.grant.ports.end()},
                        .owner = run_entry.owner,
                        .priority = request.priority,
                        .preemptible = request.demand->preemptible,
                        .phase = run_entry.phase,
                        .weight = run_entry.load.weight(),
                        .charge = own.load.weight(),
                        .since = since,
                        .ends = run_entry.ends};
  if (placement.seat) allocate_in_cell(run_entry, allocation, *placement.seat, now);
  allocation.in_cell = placement.seat.has_value();
  cluster_.allocate(host, std::move(allocation), now);
}

// Allocates the job in its cell. It counts as running there from now on, whoever has yet to leave the hardware.
void Scheduler::allocate_in_cell(RunEntry& run_entry, Allocation allocation, const CellBinding& binding, Time now) {
  const MemberId id{CellId(binding.cell), binding.member};
  run_entry.jobs[allocation.job].member = id;
  allocation.phase = Phase::running;
  allocation.in_cell = false;
  allocation.ports.resize(
      std::min(allocation.ports.size(), run_entry.request->demand->part_of(allocation.job).ports.size()));
  for (std::size_t at = 0; at < binding.gpus.size(); ++at) allocation.use.devices[at].position = binding.gpus[at];
  cells_.virtual_clusters.at(projects_.owner(run_entry.owner).project_id)
      .pool.allocate(cells_.member(id).virtual_id, std::move(allocation), now);
}

// Takes the job out of its cell. If it is still on its node, it carries on as opportunistic work.
void Scheduler::remove_from_cell(RunEntry& run_entry, int job, Time now) {
  RunEntry::Job& own = run_entry.jobs[job];
  const MemberId id = *std::exchange(own.member, std::nullopt);
  cells_.virtual_clusters.at(projects_.owner(run_entry.owner).project_id)
      .pool.release(cells_.member(id).virtual_id, run_entry.request->run, now);
  if (own.node) {
    cluster_.set_in_cell(*own.node, run_entry.request->run, false, now);
    cells_.wake_blocked_members(own.node);
    if (!run_entry.nominated.empty()) run_entry.nominated[job].seat.reset();
    decisions_.push_back({.kind = Decision::Kind::rebind, .run = run_entry.request->run, .job = job});
  }
  if (cells_.virtual_node(id).allocations.empty()) cells_.unbind(cluster_, id);
}

void Scheduler::release_job(RunEntry& run_entry, int job, Time now) {
  RunEntry::Job& own = run_entry.jobs.at(job);
  const NodeId host = *std::exchange(own.node, std::nullopt);
  cluster_.release(host, run_entry.request->run, now);
  if (own.member) remove_from_cell(run_entry, job, now);
  projects_.remove_held(run_entry.owner, own.load);
  if (std::ranges::none_of(run_entry.jobs, [](const RunEntry::Job& each) { return each.node.has_value(); })) {
    projects_.remove_held(run_entry.owner, {.runs = 1});
    projects_.set_end(run_entry.owner, run_entry.request->run, run_entry.ends, Time::max(), {});
  }
  wake_quota_waiters(projects_.owner(run_entry.owner).project_id);
  cells_.wake_blocked_members(host);
  // The job may have obstructed a cell, so mark the node class for reconciliation even if no cell has come free.
  if (const NodeClassId node_class = node_index().node(host).node_class; cells_.degraded.contains(node_class))
    cluster_.node_index.mutable_debt(node_class);
  check_nominations_ = check_spares_ = true;
}

void Scheduler::set_phase(RunEntry& run_entry, Phase phase) {
  run_entry.phase = phase;
  for (const RunEntry::Job& job : run_entry.jobs) {
    if (job.node)
      cluster_.node_index.amend(*job.node, run_entry.request->run,
                                [phase](Allocation& allocation) { allocation.phase = phase; });
  }
}

void Scheduler::evict(RunEntry& run_entry, RunId preemptor, Time now) {
  if (run_entry.phase == Phase::nominated) return cancel_nomination(run_entry, now);
  invariant(run_entry.phase == Phase::running, "a run is evicted once");
  for (int job = 0; job < std::ssize(run_entry.jobs); ++job) {
    if (run_entry.jobs[job].member) remove_from_cell(run_entry, job, now);
    if (!run_entry.jobs[job].node) continue;
    ++cluster_.leaving;
    // A run that outranks others may now find room without evicting them.
    cluster_.node_index.mark_freed(*run_entry.jobs[job].node);
  }
  set_phase(run_entry, Phase::leaving);
  decisions_.push_back({.kind = Decision::Kind::evict, .run = run_entry.request->run, .preemptor = preemptor});
}

void Scheduler::drop_nomination(RunEntry& run_entry, Time now) {
  for (int job = 0; job < std::ssize(run_entry.jobs); ++job) release_job(run_entry, job, now);
  run_entry.jobs.clear();
  run_entry.nominated.clear();
  nominated_runs_.erase(run_entry.request->run);
}

void Scheduler::cancel_nomination(RunEntry& run_entry, Time now) {
  drop_nomination(run_entry, now);
  add_to_queues(run_entry);
  decisions_.push_back({Decision::Kind::cancel_nomination, run_entry.request->run});
}

// Returns whether a nominated run's nodes are ready, with its room and ports free. Other nominations do not count,
// since once every victim is gone there is room for them all.
bool Scheduler::can_start(const RunEntry& run_entry) const {
  return std::ranges::all_of(run_entry.jobs, [&](const RunEntry::Job& job) {
    const Node& host = node_index().node(*job.node);
    const Allocation& own = *host.allocation(run_entry.request->run);
    Room room = host.free;
    for (const Allocation& allocation : host.allocations) {
      if (allocation.phase == Phase::nominated) {
        room += allocation.use;
      } else if (std::ranges::find_first_of(allocation.ports, own.ports) != allocation.ports.end()) {
        return false;
      }
    }
    return host.ready() && room.can_fit(own.use);
  });
}

void Scheduler::start(RunEntry& run_entry) {
  set_phase(run_entry, Phase::running);
  nominated_runs_.erase(run_entry.request->run);
  check_spares_ = true;
  decisions_.push_back({Decision::Kind::start, run_entry.request->run, std::exchange(run_entry.nominated, {})});
}

}  // namespace inspan::scheduler
