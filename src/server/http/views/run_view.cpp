#include "server/http/views/run_view.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>

#include "base/text/masking.h"
#include "base/text/text.h"
#include "core/control/nodes/leases.h"
#include "core/control/runs/advice.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/delivery.h"
#include "core/control/runs/exit_code.h"
#include "core/control/runs/outcome.h"
#include "core/policy/sm_activity.h"
#include "server/http/views/recent_use.h"
#include "server/http/views/service_view.h"
#include "server/store/runs.h"
#include "server/store/samples.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

// A sample says nothing about what a job uses now once the next one is so late.
constexpr Duration kMaxSampleAge = 30s;
constexpr Duration kMaxEngineReadDuration = 1ms;

template <class Unit>
double in_units(Quantity<Unit> thousandths) {
  return static_cast<double>(thousandths.value) / 1000;
}

std::optional<std::string> printable_or_null(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(printable(text));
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

std::string command_of(const RunSpec& spec) {
  const std::string text = spec.argv.empty() ? joined(spec.group_of(0).commands, "\n") : shell_line(spec.argv);
  std::vector<std::string> lines;
  std::istringstream start(without_tokens(text.substr(0, kMaxShownCommandLength)));
  for (std::string line; std::getline(start, line);) {
    if (!line.empty()) lines.push_back(printable(line));
  }
  return joined(lines, "\n") + (text.size() > kMaxShownCommandLength ? "..." : "");
}

void add_live_facts(const Server& server, const control::State& state, api::RunView& view) {
  const auto live = state.runs.find(view.id);
  if (is_final(view.status) || live == state.runs.end()) return;
  if (view.service) add_replicas(server, state, live->second, *view.service);
  if (view.elements) view.reason = printable_or_null(control::children_text(state, live->second, os::now()));
  // Only the proxy knows what a replica's probes have found, so that is added to the reason here.
  for (const api::ReplicaView& replica : view.service ? view.service->replicas : std::vector<api::ReplicaView>()) {
    const std::string starting = replica.name + " is starting";
    if (view.reason && !replica.reason.value_or("").empty())
      boost::replace_first(*view.reason, starting, fmt::format("{} ({})", starting, *replica.reason));
  }
  if (view.elements) return;
  if (view.status == Status::pending) {
    if (live->second.state.status == Status::pending)
      view.reason = control::why_pending(state, live->second, os::now());
    return;
  }
  for (api::JobView& job : view.jobs) {
    const auto node = state.nodes.find(job.node.value_or(""));
    if (is_final(job.status) || node == state.nodes.end() || node->second.connected) continue;
    job.reason = control::silence_text(live->second, job.job, node->second, os::now());
    job.status = Status::unknown;
    job.used = {};
    view.advice.clear();
    if (view.status != Status::terminating) view.status = Status::unknown;
  }
  std::vector<std::string> reasons;
  if (view.reason) reasons.push_back(*view.reason);
  const auto held =
      std::ranges::find_if(view.jobs, [](const api::JobView& job) { return !is_final(job.status) && job.reason; });
  if (held != view.jobs.end()) reasons.push_back(*held->reason);
  if (server.logs->stalls(view.id)) reasons.emplace_back("its output waits until the server's disk can take it");
  view.held_up = reasons.size() > (view.reason ? 1 : 0);
  const auto is_delivering = [](const Attempt& job) { return !job.live() || job.progress.exit; };
  if (reasons.empty() && !live->second.jobs.empty() && view.status == Status::running &&
      std::ranges::all_of(live->second.jobs, is_delivering))
    reasons.emplace_back("its command has ended and its grant is free; its log and outputs are being saved");
  view.reason = printable_or_null(joined(reasons, "; "));
}

// Adds the live facts to the views from `first` on. A long list takes several reads, so that other work gets the engine
// in between.
void add_live_facts_from(Server& server, const std::shared_ptr<std::vector<api::RunView>>& views, std::size_t first,
                         const std::function<void()>& then) {
  server.engine->read([&server, views, first, then](const control::State& state) {
    const auto until = os::Steady::now() + kMaxEngineReadDuration;
    std::size_t next = first;
    do {
      add_live_facts(server, state, views->at(next));
    } while (++next < views->size() && os::Steady::now() < until);
    next < views->size() ? add_live_facts_from(server, views, next, then) : then();
  });
}

Bytes memory_estimate_of(const std::vector<api::RunView>& views) {
  constexpr Bytes kNameMemoryEstimate{100};
  Bytes estimate;
  for (const api::RunView& view : views) {
    estimate += kJobViewMemoryEstimate * (1 + std::ssize(view.jobs)) + kNameMemoryEstimate * std::ssize(view.env) +
                Bytes{std::ssize(view.command) + std::ssize(view.resources)};
  }
  return estimate;
}

}  // namespace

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

Result<std::optional<Attempt>> find_attempt(StoreReaders& store, const Run& run, int job, std::optional<int> number) {
  const std::string& name = run.submission->name;
  if (job < 0 || job >= run.spec().nodes) {
    return fail(ErrorKind::not_found, "{} has {}, numbered from 0", name, counted(run.spec().nodes, "job"));
  }
  const int latest = run.jobs.empty() ? 0 : run.jobs.at(job).key.number;
  if (number && (*number < 1 || *number > latest)) {
    return fail(ErrorKind::not_found, "{} has had {}, numbered from 1", name, counted(latest, "attempt"));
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
  view.job_count = run.spec().nodes;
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

void with_live_facts(Call& call, std::vector<api::RunView> views,
                     std::function<Result<>(StoreReaders&, std::vector<api::RunView>&)> then) {
  const auto shared = std::make_shared<std::vector<api::RunView>>(std::move(views));
  const auto carry_on = [shared_call = call.shared_from_this(), shared, then = std::move(then)] {
    shared_call->resume([shared, then](StoreReaders& store) { return then(store, *shared); });
  };
  if (std::ranges::all_of(*shared, is_final, &api::RunView::status)) return carry_on();
  call.charge_memory(memory_estimate_of(*shared));
  add_live_facts_from(call.server, shared, 0, carry_on);
}

Result<> answer_with_run(Call& call, StoreReaders& store, const Run& run) {
  INSPAN_TRY(view, view_of(store, run));
  with_live_facts(call, {std::move(view)}, [&call](StoreReaders& /*unused*/, const std::vector<api::RunView>& views) {
    call.answer(views.front());
    return Result<>();
  });
  return {};
}

std::function<void(Result<RunId>)> answer_with_run_later(Call& call) {
  return [shared_call = call.shared_from_this()](Result<RunId> id) {
    const control::State& state = shared_call->server.engine->committed();
    const auto found = id ? state.runs.find(*id) : state.runs.end();
    // The store has nothing to add about a run that has not begun, and a small answer costs less to make here than to
    // hand to a request thread.
    if (found != state.runs.end() && found->second.state.status <= Status::provisioning &&
        found->second.spec().nodes == 1 && !found->second.state.elements && !is_large(*found->second.submission)) {
      api::RunView view = view_of(found->second);
      add_live_facts(shared_call->server, state, view);
      return shared_call->answer(view);
    }
    auto live = found == state.runs.end() ? std::nullopt : std::optional(found->second);
    shared_call->resume([shared_call, id = std::move(id), live = std::move(live)](StoreReaders& store) {
      return id.and_then([&](RunId known) { return live ? Result<Run>(*live) : store::load_run(store.state, known); })
          .and_then([&](const Run& run) { return answer_with_run(*shared_call, store, run); });
    });
  };
}

Result<bool> wait_for_fresh_samples(Call& call, StoreReaders& store, const Run& run) {
  bool stale = false;
  for (const Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    call.server.links.watch_samples(attempt.node, attempt.key);
    INSPAN_TRY(sample, store::latest_sample(store.samples, attempt.key));
    stale |= !sample || os::now() - sample->time > 1500ms;
  }
  return stale && call.wait_for({Topic::Kind::samples, run.id()}, 400ms);
}

}  // namespace inspan::server
