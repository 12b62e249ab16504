// The scheduler's inputs, and the order in which it acts on them.
#include "core/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/scheduler/placement/grants.h"

namespace inspan::scheduler {
namespace {

// Returns whether the node lacks cores or memory even once the runs that are leaving have left.
bool is_overcommitted(const Node& node) {
  Room room = node.free;
  for (const Allocation& allocation : node.allocations) {
    if (allocation.phase == Phase::leaving) room += allocation.use;
  }
  return room.cpus.value < 0 || room.memory.value < 0;
}

}  // namespace

void Scheduler::set_node(const std::string& name, const Hardware& hardware, const std::string& fleet, Time now) {
  const Machine machine{hardware, fleet};
  const std::string rack = hardware.labels.contains("rack") ? hardware.labels.at("rack") : "";
  bool is_same = false;
  if (const std::optional<NodeId> id = node_index().find(name)) {
    const Node& node = node_index().node(*id);
    const bool stands_in = node.kind->key == NodeKind::key_of(machine) && node.rack == rack &&
                           std::ranges::equal(node.hardware->gpus, hardware.gpus, {}, &Gpu::uuid, &Gpu::uuid);
    is_same = stands_in && node.memory == hardware.memory;
    if (!is_same) cancel_plans_on(*id, stands_in, now);
    if (!stands_in) cluster_.drop_holds_on(*id, false);
    is_same &= node.hardware->lease == hardware.lease && node.hardware->price == hardware.price;
  }
  cluster_.set_node(name, machine, rack);
  nodes_changed_ |= !is_same;
}

void Scheduler::set_health(const std::string& name, Health health, Time now) {
  const Node& node = node_index().node(*node_index().find(name));
  if (node.health == health) return;
  if (health == Health::unschedulable) cancel_plans_on(node.id, true, now);
  nodes_changed_ |= !cells_.all.empty() && (health == Health::unschedulable || node.health == Health::unschedulable);
  if (!node.bound.empty()) cells_.degraded.insert(node.node_class);
  cluster_.set_health(node.id, health);
  if (health == Health::ready) cells_.wake_blocked_members(std::nullopt);
  check_nominations_ = check_spares_ = true;
}

void Scheduler::set_faults(const std::string& name, Faults faults, Time now) {
  const Node& node = node_index().node(*node_index().find(name));
  if (node.faults == faults) return;
  if (node.faults.of_containers.empty() && !faults.of_containers.empty()) cancel_plans_on(node.id, true, now);
  cluster_.node_index.set_faults(node.id, std::move(faults));
  cells_.wake_blocked_members(std::nullopt);
}

void Scheduler::set_withheld(const std::string& name, std::vector<Withheld> withheld, OtherPods others, Time now) {
  const Node& node = node_index().node(*node_index().find(name));
  if (node.withheld == withheld && node.others == others) return;
  const bool others_changed = node.others != others;
  check_nominations_ |= others_changed;
  if (node.withheld != withheld && !std::ranges::all_of(withheld, &Withheld::slight))
    cancel_plans_on(node.id, true, now);
  if (!node.bound.empty()) cells_.degraded.insert(node.node_class);
  if (node.withheld != withheld) cluster_.drop_holds_on(node.id, true);
  check_spares_ = true;
  cluster_.node_index.set_withheld(node.id, std::move(withheld), others);
  // Otherwise a nominated run would wait for pods that may never end, though another node has room.
  if (others_changed && is_overcommitted(node)) cancel_plans_on(node.id, true, now);
  cells_.wake_blocked_members(std::nullopt);
}

void Scheduler::remove_node(const std::string& name, Time now) {
  const NodeId id = *node_index().find(name);
  cancel_plans_on(id, false, now);
  cluster_.remove_node(id);
  nodes_changed_ = true;
}

const ProjectPolicy* Scheduler::policy_of(const std::string& project) const {
  const std::optional<ProjectId> project_id = projects_.find_project(project);
  return project_id ? &projects_.project(*project_id).policy : nullptr;
}

const Pool* Scheduler::cells_for(const Request& request) const {
  const auto virtual_cluster =
      cells_.virtual_clusters.find(projects_.find_project(request.project).value_or(ProjectId()));
  if (virtual_cluster == cells_.virtual_clusters.end() || virtual_cluster->second.members.empty()) return nullptr;
  // A cell may be bound to any node of its kind, so it cannot serve a pod that accepts only some of them.
  if (request.demand->is_node_specific()) return nullptr;
  const bool uses_gpus =
      std::ranges::any_of(request.demand->parts, [](const DemandPart& part) { return part.resources.gpu.has_value(); });
  return uses_gpus || !cluster_.place_if_empty(*request.demand, std::nullopt, true) ? &virtual_cluster->second.pool
                                                                                    : nullptr;
}

void Scheduler::enqueue(Request request) {
  const auto [entry, is_new] = runs_.try_emplace(request.run);
  if (!is_new) return;
  entry->second.owner = projects_.owner_for(request.project, request.user);
  entry->second.request = std::make_shared<const Request>(std::move(request));
  // The run must find its own quota free.
  count_hold(entry->first, false, entry->second.owner, {});
  add_to_queues(entry->second);
}

void Scheduler::withdraw(RunId run, Time now) {
  const auto entry = runs_.find(run);
  if (entry == runs_.end() || entry->second.phase > Phase::nominated) return;
  RunEntry& run_entry = entry->second;
  run_entry.phase == Phase::nominated ? drop_nomination(run_entry, now) : remove_from_queues(run_entry);
  // Other runs may have been kept waiting to reserve their quota for this one.
  wake_quota_waiters(projects_.owner(run_entry.owner).project_id);
  std::erase_if(decisions_, [run](const Decision& decision) { return decision.run == run; });
  runs_.erase(entry);
}

void Scheduler::on_started(RunId run, Time at) {
  RunEntry& run_entry = runs_.at(run);
  const std::optional<Duration>& limit = run_entry.request->demand->max_duration;
  if (!limit) return;
  // In its project's cells the run's time still counts from its admission. So the wait for other projects' preemptible
  // runs to leave makes no difference there.
  projects_.set_end(run_entry.owner, run, run_entry.ends, at + *limit, run_entry.load);
  run_entry.ends = at + *limit;
  for (const RunEntry::Job& job : run_entry.jobs) {
    if (job.node)
      cluster_.node_index.amend(*job.node, run, [&](Allocation& allocation) { allocation.ends = run_entry.ends; });
  }
}

void Scheduler::release(RunId run, int job, Time now) {
  RunEntry& run_entry = runs_.at(run);
  release_job(run_entry, job, now);
  std::erase_if(decisions_, [&](const Decision& decision) {
    return decision.run == run && decision.kind == Decision::Kind::rebind && decision.job == job;
  });
  if (std::ranges::none_of(run_entry.jobs, [](const RunEntry::Job& each) { return each.node.has_value(); }))
    runs_.erase(run);
}

void Scheduler::regrant(RunId run, int job, const Grant& grant) {
  if (grant.devices.empty()) return;
  const Node& host = node_index().node(*runs_.at(run).jobs.at(job).node);
  if (host.allocation(run)->use.devices.size() < grant.devices.size())
    cluster_.node_index.set_use(host.id, run, use_of(grant, host));
}

std::optional<int> Scheduler::add_port(RunId run, int job, std::uint64_t seed) {
  // These ports are below the range from which the kernel picks for outgoing connections, and clear of torch's own
  // default.
  constexpr int kFirst = 20000;
  constexpr int kCount = 9000;
  const Node& node = node_index().node(*runs_.at(run).jobs.at(job).node);
  for (std::uint64_t step = 0; step < kCount; ++step) {
    const int port = kFirst + static_cast<int>((seed + step) % kCount);
    if (std::ranges::binary_search(node.hardware->busy_ports, port) || node.has_port(port)) continue;
    cluster_.node_index.amend(node.id, run, [port](Allocation& allocation) { allocation.ports.push_back(port); });
    return port;
  }
  return std::nullopt;
}

// Plans a review of the whole queue, or starts the one that is due. Returns whether it started one.
bool Scheduler::review(Time now) {
  const bool dirty = std::exchange(dirty_, false);
  if (cluster_.queue.size() == 0) review_at_.reset();
  if (!review_at_) {
    const bool interlocks = !cells_.all.empty() || !cluster_.reservations.empty();
    if (dirty && interlocks && cluster_.queue.size() > 0) review_at_ = now + std::chrono::minutes(1);
    return false;
  }
  if (now < *review_at_) return false;
  review_at_.reset();
  for (const auto& [name, id] : node_index().by_name()) cluster_.node_index.mark_freed(id);
  if (cells_.degraded.empty()) return true;
  // Hardware that is too little for a cell may now hold a run that never fits while all guarantees are met.
  cluster_.reevaluate_all();
  cells_.wake_blocked_members(std::nullopt);
  return true;
}

// Guaranteed work goes first, so that nothing is placed only to be evicted.
std::optional<Decision> Scheduler::next(Time now) {
  dirty_ |= cluster_.has_work() || nodes_changed_ || check_nominations_;
  while (decisions_.empty()) {
    reconcile_guarantees(now);
    if (!decisions_.empty()) break;
    if (std::exchange(check_spares_, false)) review_spares();
    const auto busy =
        std::ranges::find_if(cells_.virtual_clusters, [](const auto& entry) { return entry.second.pool.has_work(); });
    if (busy != cells_.virtual_clusters.end()) {
      admit_guaranteed(busy->first, now);
    } else if (std::exchange(check_nominations_, false)) {
      for (const RunId run : std::set(nominated_runs_)) {
        if (can_start(runs_.at(run))) start(runs_.at(run));
      }
    } else if (!admit_opportunistic(now) && !(dirty_ && break_hold_deadlock(now)) && !review(now)) {
      return std::nullopt;
    }
  }
  Decision decision = std::move(decisions_.front());
  decisions_.pop_front();
  dirty_ = true;
  return decision;
}

void Scheduler::restore_run(Request request, const std::vector<std::optional<Placement>>& jobs, Phase phase, Time since,
                            Time now) {
  RunEntry& run_entry = runs_[request.run];
  run_entry.owner = projects_.owner_for(request.project, request.user);
  run_entry.request = std::make_shared<const Request>(std::move(request));
  run_entry.phase = phase;
  run_entry.jobs.resize(jobs.size());
  cluster_.mix.observe(*run_entry.request->demand, node_index());
  for (const std::optional<Placement>& job : jobs) {
    if (job) run_entry.load += {job->grant.gpus(), job->grant.cpus, job->grant.memory};
  }
  count_against_quota(run_entry, since);
  for (int job = 0; job < std::ssize(jobs); ++job) {
    if (!jobs[job]) continue;
    Placement placement = *jobs[job];
    const Node& host = node_index().node(*node_index().find(placement.node));
    if (placement.seat && !restore_binding(run_entry, host, placement)) {
      placement.seat.reset();
      decisions_.push_back({.kind = Decision::Kind::rebind, .run = run_entry.request->run, .job = job});
    }
    allocate(run_entry, job, host.id, use_of(placement.grant, host), placement, since, now);
    if (phase == Phase::nominated) run_entry.nominated.push_back(std::move(placement));
  }
  if (phase == Phase::nominated) nominated_runs_.insert(run_entry.request->run);
}

void Scheduler::restore_usage(const RecentUse& use) {
  const OwnerId owner = projects_.owner_for(use.project, use.user);
  Pool& pool = use.guaranteed ? cells_.virtual_clusters[projects_.owner(owner).project_id].pool : cluster_;
  pool.queue.restore(owner, 1000 * static_cast<double>(use.gpu_time.count()), use.at);
}

std::vector<RecentUse> Scheduler::take_changed_usage() {
  std::vector<RecentUse> uses;
  const auto take = [&](Pool& pool) {
    for (const FairShareAccount& account : pool.queue.take_charged()) {
      uses.push_back({projects_.project_of(account.owner).policy.name, projects_.owner(account.owner).user,
                      &pool != &cluster_, Duration(static_cast<std::int64_t>(account.usage.past / 1000)),
                      account.usage.at});
    }
  };
  take(cluster_);
  for (auto& [project_id, virtual_cluster] : cells_.virtual_clusters) take(virtual_cluster.pool);
  return uses;
}

}  // namespace inspan::scheduler
