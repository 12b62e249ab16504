// The routes for what projects use now, and for the trace of past runs that the simulator replays.
#include <algorithm>
#include <cmath>

#include "core/model/usage.h"
#include "protocol/api/usage.h"
#include "server/http/routes/routes.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/run_view.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

using scheduler::Load;

// A project's figures from the engine, and the attempts whose samples give the rest.
struct ProjectTotals {
  api::ProjectUsage usage;
  Load requested;
  Load granted;
  Load in_cells;
  Load waiting;
  std::vector<std::pair<AttemptKey, Grant>> attempts;
};

Load guaranteed_to(const scheduler::Scheduler& scheduler, const std::string& project) {
  const ProjectPolicy* policy = scheduler.policy_of(project);
  if (policy == nullptr) return {};
  Load load{.gpus = kWholeGpu * policy->guaranteed_gpus()};
  const auto virtual_cluster = scheduler.cells().virtual_clusters.find(*scheduler.projects().find_project(project));
  if (virtual_cluster == scheduler.cells().virtual_clusters.end()) return load;
  for (const auto& [node, member] : virtual_cluster->second.members) {
    const Hardware& cell = *virtual_cluster->second.pool.node_index.node(node).hardware;
    load += {.cpus = cell.cpus, .memory = cell.memory};
  }
  return load;
}

api::Amounts limit_of(const Quota& caps) {
  const api::Amounts all = amounts_of(caps.cpus.value_or(Millicores{}), {}, caps.gpus.value_or(MilliGpus{}));
  return {caps.cpus ? all.cpus : std::nullopt, caps.memory, caps.gpus ? all.gpus : std::nullopt};
}

void add_attempt(const scheduler::DemandPart& part, const Attempt& attempt, ProjectTotals& totals) {
  const Grant& grant = attempt.grant;
  const Load granted{grant.gpus(), grant.cpus, grant.memory};
  const Requested requested = requested_of(part.resources, grant);
  totals.requested += {requested.gpus, requested.cpus, requested.memory};
  totals.granted += granted;
  if (attempt.seat) totals.in_cells += granted;
  if (attempt.progress.started_at) totals.attempts.emplace_back(attempt.key, Grant{.devices = grant.devices});
}

std::map<std::string, ProjectTotals> project_totals_of(const control::State& state,
                                                       const std::vector<std::string>& projects) {
  std::map<std::string, ProjectTotals> totals_by_project;
  for (const std::string& name : projects) {
    const ProjectPolicy* policy = state.scheduler.policy_of(name);
    totals_by_project[name].usage = {.name = name,
                                     .guaranteed = amounts_of(guaranteed_to(state.scheduler, name)),
                                     .limit = limit_of(policy == nullptr ? Quota() : policy->limits.project),
                                     .shortfall = shortfall_of(state, name)};
  }
  for (const auto& [id, run_entry] : state.scheduler.runs()) {
    const auto totals = totals_by_project.find(run_entry.request->project);
    if (totals == totals_by_project.end()) continue;
    if (run_entry.phase <= scheduler::Phase::nominated) totals->second.waiting += run_entry.request->demand->least();
    for (const Attempt& attempt : state.runs.at(id).jobs) {
      if (attempt.live()) add_attempt(run_entry.request->demand->part_of(attempt.key.job), attempt, totals->second);
    }
  }
  return totals_by_project;
}

Result<api::ProjectUsage> usage_of(StoreReaders& store, ProjectTotals& totals) {
  api::ProjectUsage& usage = totals.usage;
  usage.requested = amounts_of(totals.requested);
  usage.granted = amounts_of(totals.granted);
  usage.in_cells = amounts_of(totals.in_cells);
  usage.waiting = amounts_of(totals.waiting);
  usage.used = amounts_of(Load());
  const auto add = [](auto& sum, const auto& part) { sum = sum && part ? std::optional(*sum + *part) : std::nullopt; };
  for (const auto& [key, grant] : totals.attempts) {
    INSPAN_TRY(used, used_now(store, key, grant));
    add(usage.used.cpus, used.cpus);
    add(usage.used.memory_bytes, used.memory_bytes);
    if (!grant.devices.empty()) add(usage.used.gpus, used.gpus);
  }
  for (std::optional<double>* sum : {&usage.used.cpus, &usage.used.gpus}) {
    if (*sum) **sum = std::round(**sum * 1000) / 1000;
  }
  return std::move(usage);
}

Result<> get_usage(Call& call, StoreReaders& store, api::None /*unused*/) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(projects, store::all_projects(store.state));
  std::vector<std::string> names;
  for (const Project& project : projects) {
    if (visible(project.name)) names.push_back(project.name);
  }
  call.engine.read([shared_call = call.shared_from_this(), names](const control::State& state) {
    shared_call->resume(
        [shared_call, totals_by_project = project_totals_of(state, names)](StoreReaders& readers) mutable -> Result<> {
          api::Usage usage;
          for (auto& [name, totals] : totals_by_project) {
            INSPAN_TRY(own, usage_of(readers, totals));
            usage.projects.push_back(std::move(own));
          }
          shared_call->answer(usage);
          return {};
        });
  });
  return {};
}

// Returns the run's row of the trace, or nothing if it never started. A run whose jobs differ is given as that many of
// its largest job.
std::optional<api::TraceRow> row_of(const Run& run, Time now) {
  std::optional<Time> began;
  Time ended;
  for (const Attempt& attempt : run.jobs) {
    if (const auto& at = attempt.progress.started_at) began = std::min(began.value_or(*at), *at);
    ended = std::max(ended, attempt.live() ? now : attempt.progress.ending->at);
  }
  if (!began) return std::nullopt;
  const Submission& submission = *run.submission;
  const RunSpec& spec = run.spec();
  const Attempt& largest = *std::ranges::max_element(run.jobs, {}, [](const Attempt& job) { return job.grant.gpus(); });
  const Resources asked = spec.group_of(largest.key.job).resources;
  // Each retry, and each wait for one, resets `queued_at`, so it is used only for a first attempt.
  const bool first_wait = largest.key.number == 1 && run.state.queued_at <= largest.assigned_at;
  api::TraceRow row{.name = submission.name,
                    .project = submission.project,
                    .user = submission.user,
                    .queued_at = first_wait ? run.state.queued_at : submission.at,
                    .duration_ms = std::max(ended - *began, Duration()),
                    .nodes = run.job_count(),
                    .millicores = asked.cpu ? asked.cpu->count.min : std::nullopt,
                    .memory_bytes = asked.memory ? asked.memory->min : std::nullopt,
                    .gpus = static_cast<int>(largest.grant.devices.size()),
                    .priority = spec.priority.value_or(0),
                    .preemptible = spec.preemptible.value_or(false),
                    .max_duration_ms = spec.max_duration,
                    .within = spec.within};
  if (asked.gpu) std::tie(row.share, row.gpu_names) = std::tie(asked.gpu->share, asked.gpu->names);
  return row;
}

Result<> get_trace(const Call& call, StoreReaders& store, const api::TraceParams& params) {
  INSPAN_TRY(runs, store::runs_after(store.state, params.after, api::kMaxPageSize));
  api::TracePage page;
  for (const Run& run : runs) {
    if (run.state.elements) continue;
    std::optional<api::TraceRow> row = row_of(run, os::now());
    page.never_started += row ? 0 : 1;
    if (row) page.runs.push_back(std::move(*row));
  }
  if (std::ssize(runs) == api::kMaxPageSize) page.next = runs.back().id();
  call.answer(page);
  return {};
}

}  // namespace

void add_usage_routes(Router& router) {
  router.add(api::kUsage, get_usage);
  router.add(api::kTrace, get_trace);
}

}  // namespace inspan::server
