#include "server/http/views/run_view.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sstream>

#include "base/text/masking.h"
#include "base/text/text.h"
#include "core/control/runs/advice.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/delivery.h"
#include "core/control/runs/exit_code.h"
#include "core/control/runs/outcome.h"
#include "core/policy/sm_activity.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/recent_use.h"
#include "server/http/views/recovery_view.h"
#include "server/http/views/service_view.h"
#include "server/store/runs.h"
#include "server/store/samples.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

// A sample says nothing about what a job uses now once the next one is so late.
constexpr Duration kMaxSampleAge = 30s;

template <class Unit>
double in_units(Quantity<Unit> thousandths) {
  return static_cast<double>(thousandths.value) / 1000;
}

api::Amounts used_in(const Sample& sample, const Grant& grant) {
  api::Amounts used{.gpus = 0};
  if (sample.cpu) used.cpus = std::round(sample.cpu->mean) / 1000;
  if (sample.memory) used.memory_bytes = Bytes{sample.memory->peak};
  if (sample.gpus.size() < grant.devices.size()) return {used.cpus, used.memory_bytes, std::nullopt};
  double percent = 0;
  for (const GpuSample& gpu : sample.gpus) {
    if (!gpu.utilization) return {used.cpus, used.memory_bytes, std::nullopt};
    percent += gpu.utilization->mean;
  }
  used.gpus = std::round(percent * 10) / 1000;
  return used;
}

Result<std::optional<Sample>> current_sample(StoreReaders& store, const AttemptKey& key) {
  INSPAN_TRY(sample, store::latest_sample(store.samples, key));
  if (sample && os::now() - sample->time >= kMaxSampleAge + sample->span) return std::nullopt;
  return std::move(sample);
}

int latest_attempt_of(const Run& run) {
  return run.jobs.empty() ? 0 : run.jobs.front().key.number;
}

std::string command_of(const RunSpec& spec) {
  const std::string text = spec.argv.empty() ? joined(spec.group_of(0).commands, "\n") : shell_line(spec.argv);
  std::vector<std::string> lines;
  std::istringstream start(without_tokens(text.substr(0, kMaxShownCommandLength)));
  for (std::string line; std::getline(start, line);) {
    if (!line.empty()) lines.push_back(printable(line));
  }
  return joined(lines, "\n") + (text.size() > kMaxShownCommandLength ? "..." : "");
}

}  // namespace

std::optional<std::string> printable_or_null(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(printable(text));
}

api::Amounts amounts_of(Millicores cpus, Bytes memory, MilliGpus gpus) {
  return {in_units(cpus), memory, in_units(gpus)};
}

api::Amounts amounts_of(const scheduler::Load& load) {
  return amounts_of(load.cpus, load.memory, load.gpus);
}

Result<api::Amounts> used_now(StoreReaders& store, const AttemptKey& key, const Grant& grant) {
  INSPAN_TRY(sample, current_sample(store, key));
  return sample ? used_in(*sample, grant) : api::Amounts();
}

api::JobView view_of(const RunSpec& spec, int job) {
  const Group group = spec.group_of(job);
  const Resources& asked = group.resources;
  api::JobView view{.job = job, .requested = {.gpus = asked.gpu ? asked.gpu->count.min.value_or(0) : 0}};
  if (asked.cpu && asked.cpu->count.min) view.requested.cpus = in_units(*asked.cpu->count.min);
  // A share that is given only in bytes has no fraction here, since the fraction depends on the GPU.
  if (const Share* share = asked.gpu && asked.gpu->share ? &*asked.gpu->share : nullptr) {
    const std::optional<MilliGpus> each = std::max(share->compute, share->memory_part);
    view.requested.gpus = each ? std::optional(in_units(*each * *asked.gpu->count.min)) : std::nullopt;
  }
  view.ports = group.ports;
  if (asked.memory) view.requested.memory_bytes = asked.memory->min;
  return view;
}

void show_grant(const Grant& grant, api::JobView& view) {
  view.granted = amounts_of(grant.cpus, grant.memory, grant.gpus());
  view.limit = {grant.cpu_limit ? std::optional(in_units(*grant.cpu_limit)) : std::nullopt, grant.memory_limit,
                view.granted.gpus};
  view.grant_reasons = grant.reasons;
  if (grant.price) view.price = in_dollars(*grant.price);
  for (const DeviceGrant& device : grant.devices) {
    view.devices.push_back({printable(device.uuid), device.index, printable(device.name), device.memory,
                            in_units(device.compute * 100), in_units(device.part), device.shared, device.strict});
    // A share that is not strict may use the GPU's idle time, so it has no limit.
    if (device.shared && !device.strict) view.limit.gpus.reset();
  }
}

api::JobView view_of(const Run& run, const Attempt& attempt) {
  const Progress& progress = attempt.progress;
  api::JobView view = view_of(run.spec(), attempt.key.job);
  show_grant(control::granted_to(attempt), view);
  view.node = attempt.node;
  view.guaranteed = attempt.seat.has_value();
  view.attempts = attempt.key.number;
  view.assigned_at = attempt.assigned_at;
  view.started_at = progress.started_at;
  view.folder = printable_or_null(progress.folder);
  for (const std::string& notice : progress.notices) view.notices.push_back(printable(notice));
  if (!attempt.log_loss.empty()) view.notices.push_back("its log is not all there: " + printable(attempt.log_loss));
  if (!attempt.outputs_loss.empty()) view.notices.push_back("its outputs are gone: " + printable(attempt.outputs_loss));
  add_last_save(run, attempt, view);
  if (attempt.live()) {
    view.status = progress.started_at ? Status::running : Status::provisioning;
    if (!progress.started_at && progress.pulling) view.status = Status::pulling;
    if (!progress.started_at)
      view.preparing = attempt.held ? "waiting for the jobs that start first" : printable_or_null(progress.preparing);
    if (attempt.want != DesiredState::run) view.status = Status::terminating;
    view.reason = printable_or_null(progress.held_up);
    return view;
  }
  const Outcome verdict = control::outcome_of(run.spec(), attempt).value_or(Outcome{.status = Status::done});
  view.status = verdict.status;
  const std::string& detail = progress.ending->detail;
  const std::string stopped = detail.empty() ? "stopped" : "stopped: " + detail;
  view.reason = printable_or_null(progress.ending->kind == ExitKind::stopped ? stopped : verdict.reason);
  view.exit_code = progress.ending->exit_code;
  view.finished_at = progress.ending->at;
  if (attempt.outputs_loss.empty()) view.outputs = progress.ending->outputs;
  if (progress.ending->used) view.used = used_in(*progress.ending->used, attempt.grant);
  return view;
}

Result<int> count_jobs(StoreReaders& store, const Run& run, std::optional<int> number) {
  const int latest = latest_attempt_of(run);
  if (number && (*number < 1 || *number > latest)) {
    return fail(ErrorKind::not_found, "{} has had {}, numbered from 1", run.submission->name,
                counted(latest, "attempt"));
  }
  if (!run.spec().max_nodes || number.value_or(latest) == latest) return run.job_count();
  return store::count_jobs(store.state, run.id(), *number);
}

Result<std::optional<Attempt>> find_attempt(StoreReaders& store, const Run& run, int job, std::optional<int> number) {
  const int latest = latest_attempt_of(run);
  INSPAN_TRY(jobs, count_jobs(store, run, number));
  if (job < 0 || job >= jobs) {
    const bool varies = run.spec().max_nodes && latest > 0;
    return fail(ErrorKind::not_found, "{}{} has {}, numbered from 0",
                varies ? fmt::format("attempt {} of ", number.value_or(latest)) : "", run.submission->name,
                counted(jobs, "job"));
  }
  if (latest == 0) return std::nullopt;
  if (number.value_or(latest) == latest) return run.jobs.at(job);
  return store::find_attempt(store.state, {run.id(), job, *number});
}

api::RunView view_of(const Run& run, Extent extent) {
  const Submission& submission = *run.submission;
  api::RunView view{.name = submission.name,
                    .project = submission.project,
                    .user = submission.user,
                    .status = run.state.status,
                    .exit_code = control::exit_code_of(run.state),
                    .reason = printable_or_null(run.state.reason),
                    .id = run.id(),
                    .version = run.state.version,
                    .command = command_of(run.spec()),
                    .resources = printable(resources_text(run.spec())),
                    .priority = run.spec().priority.value_or(0),
                    .preemptible = run.spec().preemptible.value_or(false),
                    .evictions = run.state.evictions,
                    .max_duration_ms = run.spec().max_duration,
                    .submitted_at = submission.at,
                    .finished_at = run.state.finished_at};
  add_type(run, view);
  view.image = run.spec().image;
  view.warning = printable_or_null(run.state.warning);
  view.advice = control::advice_for(run);
  view.elements = run.state.elements;
  if (run.spec().array) view.array_size = run.spec().array->size();
  if (run.state.elements && run.state.elements->made > 0)
    view.latest_element = control::child_name(run, run.state.elements->made - 1);
  view.job_count = run.job_count();
  view.failed_job = run.state.failed_job;
  view.parent = submission.origin.parent;
  add_story(run, extent == Extent::for_list ? 1 : SIZE_MAX, view);
  view.env_count = static_cast<int>(run.spec().env.size());
  for (const auto& [name, value] : run.spec().env) {
    if (extent == Extent::for_list && view.env.size() == kVariablesListed) break;
    view.env.push_back(name);
  }
  const int jobs_shown = extent == Extent::for_list ? std::min(view.job_count, kUnplacedJobsListed) : view.job_count;
  for (int job = 0; run.jobs.empty() && job < jobs_shown; ++job) {
    view.jobs.push_back(view_of(run.spec(), job));
    view.jobs.back().status = run.state.status;
  }
  for (const Attempt& attempt : run.jobs) {
    const api::JobView& job = view.jobs.emplace_back(view_of(run, attempt));
    if (job.status == Status::pulling) view.status = Status::pulling;
    if (!view.reason && !is_final(view.status)) view.reason = job.preparing;
  }
  return view;
}

Result<api::RunView> view_of(StoreReaders& store, const Run& run, Extent extent) {
  api::RunView view = view_of(run, extent);
  std::vector<Sample> suspect_uses;
  for (const Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    INSPAN_TRY(sample, current_sample(store, attempt.key));
    if (!sample) continue;
    view.jobs.at(attempt.key.job).used = used_in(*sample, attempt.grant);
    if (std::ranges::none_of(sample->gpus, has_low_sm_activity, sm_hours_of)) continue;
    INSPAN_TRY(recent, recent_use(store.samples, attempt.key));
    if (recent) suspect_uses.push_back(std::move(*recent));
  }
  if (const auto advice = control::sm_advice(run, suspect_uses))
    view.advice.push_back("is busy but hardly working: in the last minute it " + *advice);
  return view;
}

}  // namespace inspan::server
