#include "simulate/replay.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text/text.h"
#include "core/control/projects.h"
#include "core/model/usage.h"
#include "core/scheduler/explain/explain.h"

namespace inspan::simulate {
namespace {

// A job's run is numbered by the job's position in the order of arrival.
RunId run_at(std::size_t position) {
  return RunId(static_cast<std::int64_t>(position) + 1);
}

std::size_t position_of(RunId run) {
  return static_cast<std::size_t>(run.value() - 1);
}

using scheduler::Decision;
using scheduler::Scheduler;

Result<Scheduler> scheduler_for(const std::vector<TraceNode>& nodes, const std::vector<ProjectPolicy>& projects) {
  Scheduler scheduler;
  for (const TraceNode& node : nodes) {
    scheduler.set_node(node.name, node.hardware, "trace", {});
    scheduler.set_health(node.name, scheduler::Health::ready, {});
  }
  INSPAN_CHECK(scheduler.set_projects(projects, {}).map_error([](const Error& error) {
    return Error{ErrorKind::invalid, error.message};
  }));
  return scheduler;
}

// Makes requests of jobs as the server would, with their projects' defaults.
class Requests {
 public:
  Requests(const Scheduler& scheduler, bool borrowing) : scheduler_(scheduler), borrowing_(borrowing) {}

  Result<scheduler::Request> of(const TraceJob& job, RunId run) {
    const ProjectPolicy* policy = scheduler_.policy_of(job.project);
    RunSpec spec{.priority = job.priority, .max_duration = job.demand->max_duration};
    if (job.says_preemptible || borrowing_) spec.preemptible = borrowing_ || job.demand->preemptible;
    if (policy != nullptr) INSPAN_CHECK(control::apply_project_policy(*policy, spec));
    scheduler::DemandPtr demand = job.demand;
    if (spec.preemptible.value_or(false) != demand->preemptible || spec.max_duration != demand->max_duration) {
      auto changed = std::make_shared<scheduler::Demand>(*demand);
      changed->preemptible = spec.preemptible.value_or(false);
      changed->max_duration = spec.max_duration;
      if (spec.max_duration) changed->stop_duration = Duration();
      demand = *changed_.insert(std::move(changed)).first;
    }
    return scheduler::Request{run, run, job.name, job.project, job.user, spec.priority.value_or(0), std::move(demand)};
  }

 private:
  const Scheduler& scheduler_;
  bool borrowing_;
  std::set<scheduler::DemandPtr, scheduler::ByDemand> changed_;
};

// Replays jobs on one scheduler. A run's id is its position in the order of arrival.
class Replayer {
 public:
  Replayer(const Trace& trace, Scheduler scheduler, bool borrowing, std::optional<Duration> checkpoint, Replay& outcome)
      : trace_(trace),
        scheduler_(std::move(scheduler)),
        requests_(scheduler_, borrowing),
        checkpoint_(checkpoint),
        outcome_(outcome) {}

  // Replays the jobs, and adds each change in what is allocated and waiting to the outcome's timeline.
  void run(std::vector<std::size_t> jobs) {
    order_ = std::move(jobs);
    std::ranges::stable_sort(order_, {}, [&](std::size_t job) { return trace_.jobs[job].arrives; });
    for (std::size_t next = 0; next < order_.size() || !ends_.empty();) {
      const Time arrival = next < order_.size() ? trace_.jobs[order_[next]].arrives : Time::max();
      change_ = {std::min(arrival, ends_.empty() ? Time::max() : ends_.begin()->first)};
      while (!ends_.empty() && ends_.begin()->first == now()) end(ends_.extract(ends_.begin()).value().second);
      while (next < order_.size() && trace_.jobs[order_[next]].arrives == now()) arrive(run_at(next++));
      while (const std::optional<Decision> decision = scheduler_.next(now())) {
        if (decision->kind == Decision::Kind::start) start(decision->run);
        if (decision->kind == Decision::Kind::evict) evict(decision->run);
      }
      outcome_.timeline.push_back(change_);
    }
  }

 private:
  struct Live {
    Duration left{};
    Time since;  // When the job last began to wait or to run.
    std::optional<Time> evicted_at;
  };

  Time now() const { return change_.at; }
  JobResult& job_result(RunId run) { return outcome_.job_results[order_[position_of(run)]]; }

  void arrive(RunId run) {
    const TraceJob& job = trace_.jobs[order_[position_of(run)]];
    auto request = requests_.of(job, run);
    std::optional<std::string> refusal = request ? std::nullopt : std::optional(request.error().message);
    if (request) {
      const auto [known, is_new] = refusals_.try_emplace({request->demand.get(), job.project, job.user});
      if (is_new) known->second = scheduler::why_never(scheduler_, *request);
      refusal = known->second;
    }
    if (refusal && !outcome_.first_refusal) outcome_.first_refusal = printable(job.name + ": " + *refusal);
    if (refusal) return;
    live_[run] = {std::min(job.lasts, request->demand->max_duration.value_or(job.lasts)), now()};
    ++change_.waiting;
    scheduler_.enqueue(std::move(*request));
  }

  void start(RunId run) {
    Live& live = live_.at(run);
    job_result(run).queued += now() - live.since;
    job_result(run).delay += now() - live.since;
    live.since = now();
    --change_.waiting;
    change_.allocated += scheduler_.runs().at(run).load.gpus;
    scheduler_.on_started(run, now());
    ends_.emplace(now() + live.left, run);
  }

  // An evicted job takes the default stop_duration to leave, unless it is done before that.
  void evict(RunId run) {
    Live& live = live_.at(run);
    const Time gone = now() + *RunSpec().stop_duration;
    if (live.since + live.left <= gone) return;
    ends_.erase({live.since + live.left, run});
    ends_.emplace(gone, run);
    live.evicted_at = now();
  }

  void end(RunId run) {
    const scheduler::RunEntry run_entry = scheduler_.runs().at(run);
    for (int job = 0; job < std::ssize(run_entry.jobs); ++job) scheduler_.release(run, job, now());
    change_.allocated -= run_entry.load.gpus;
    Live& live = live_.at(run);
    if (!live.evicted_at) {
      job_result(run).ran = true;
      live_.erase(run);
      return;
    }
    const Duration worked = *live.evicted_at - live.since;
    const Duration saved = checkpoint_ ? worked - worked % *checkpoint_ : Duration();
    const Duration lost = now() - live.since - saved;
    ++job_result(run).evictions;
    job_result(run).delay += lost;
    outcome_.lost_gpu_hours += in_hours(lost) * static_cast<double>(run_entry.load.gpus.value) / 1000;
    live = {live.left - saved, now()};
    ++change_.waiting;
    scheduler_.enqueue(*run_entry.request);
  }

  const Trace& trace_;
  Scheduler scheduler_;
  Requests requests_;
  std::optional<Duration> checkpoint_;
  Replay& outcome_;
  std::vector<std::size_t> order_;
  std::map<RunId, Live> live_;
  std::set<std::pair<Time, RunId>> ends_;
  std::map<std::tuple<const scheduler::Demand*, std::string, std::string>, std::optional<std::string>> refusals_;
  TimelinePoint change_;
};

// Returns a project's cells as the nodes of a private cluster.
std::vector<TraceNode> cells_of(const Scheduler& shared, const std::string& project) {
  std::vector<TraceNode> nodes;
  const auto virtual_cluster =
      shared.cells().virtual_clusters.find(shared.projects().find_project(project).value_or(scheduler::ProjectId()));
  if (virtual_cluster == shared.cells().virtual_clusters.end()) return nodes;
  for (const auto& [id, member] : virtual_cluster->second.members) {
    const scheduler::Node& cell = virtual_cluster->second.pool.node_index.node(id);
    TraceNode& node = nodes.emplace_back(TraceNode{cell.name, *cell.hardware});
    for (Gpu& gpu : node.hardware.gpus) gpu.uuid = std::to_string(gpu.index);
    if (!cell.rack.empty()) node.hardware.labels["rack"] = cell.rack;
  }
  return nodes;
}

}  // namespace

Result<Replay> replay(const Trace& trace, Sharing sharing, std::optional<Duration> checkpoint) {
  Replay outcome{.job_results = std::vector<JobResult>(trace.jobs.size())};
  std::vector<ProjectPolicy> projects = trace.projects;
  for (ProjectPolicy& policy : projects) {
    if (sharing != Sharing::quotas || policy.guarantees.empty()) continue;
    policy.limits.project.gpus = kWholeGpu * policy.guaranteed_gpus();
    policy.guarantees.clear();
  }
  INSPAN_TRY(shared, scheduler_for(trace.nodes, projects));
  std::map<std::string, std::vector<std::size_t>> clusters;
  for (std::size_t job = 0; job < trace.jobs.size(); ++job)
    clusters[sharing == Sharing::alone ? trace.jobs[job].project : ""].push_back(job);
  for (auto& [project, jobs] : clusters) {
    if (sharing != Sharing::alone) {
      Replayer(trace, shared, sharing == Sharing::borrowing, checkpoint, outcome).run(std::move(jobs));
      continue;
    }
    ProjectPolicy policy = shared.policy_of(project) == nullptr ? ProjectPolicy{project} : *shared.policy_of(project);
    policy.guarantees.clear();
    INSPAN_TRY(own, scheduler_for(cells_of(shared, project), {policy}));
    Replayer(trace, std::move(own), false, checkpoint, outcome).run(std::move(jobs));
  }
  std::ranges::stable_sort(outcome.timeline, {}, &TimelinePoint::at);
  std::partial_sum(outcome.timeline.begin(), outcome.timeline.end(), outcome.timeline.begin(),
                   [](const TimelinePoint& before, const TimelinePoint& change) {
                     return TimelinePoint{change.at, before.allocated + change.allocated,
                                          before.waiting + change.waiting};
                   });
  return outcome;
}

Result<FillResult> fill(const Trace& trace) {
  INSPAN_TRY(scheduler, scheduler_for(trace.nodes, trace.projects));
  FillResult filled{.placements = std::vector<std::vector<Placement>>(trace.jobs.size())};
  for (std::size_t position = 0; position < trace.jobs.size(); ++position) {
    const RunId run = run_at(position);
    const TraceJob& job = trace.jobs[position];
    filled.asked += job.demand->least().gpus;
    // Nothing leaves, so nothing is preemptible.
    scheduler::DemandPtr demand = job.demand;
    if (demand->preemptible) {
      auto non_preemptible = std::make_shared<scheduler::Demand>(*demand);
      non_preemptible->preemptible = false;
      demand = std::move(non_preemptible);
    }
    scheduler.enqueue({.run = run, .project = job.project, .user = job.user, .demand = std::move(demand)});
    while (std::optional<Decision> decision = scheduler.next({}))
      filled.placements[position] = std::move(decision->placements);
    for (const Placement& placement : filled.placements[position]) filled.allocated += placement.grant.gpus();
    if (filled.placements[position].empty()) scheduler.withdraw(run, {});
  }
  return filled;
}

}  // namespace inspan::simulate
