// The routes for submitting a run, and for its plan, which is a dry run of the submission.
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/text/text.h"
#include "core/control/cloud/volumes.h"
#include "core/control/runs/footprint.h"
#include "core/control/runs/revisions.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"
#include "core/scheduler/explain/forecast.h"
#include "protocol/api/routes.h"
#include "server/agents/assignment.h"
#include "server/http/router.h"
#include "server/http/routes/dependencies.h"
#include "server/http/routes/submission.h"
#include "server/http/views/renting_view.h"
#include "server/http/views/run_view.h"
#include "server/http/views/why.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

// The last of the disk is kept for recording the ends of the runs that were already accepted.
constexpr Bytes kMinFreeSpace = kMegabyte;

// Parks the call until the local agent has connected, and returns whether it did so. A server that has only just
// started would otherwise refuse a run for having no nodes.
bool waits_for_local_node(Call& call) {
  return !call.server.ready && call.wait_for({Topic::Kind::events}, std::chrono::seconds(10));
}

std::optional<RunId> live_run_with_same_name(const control::State& state, const Submission& submission) {
  const auto found = state.by_name.find({submission.project, submission.spec.name.value_or("")});
  return found == state.by_name.end() ? std::nullopt : std::optional(found->second);
}

bool may_rent(const control::State& state, Submission submission) {
  return !state.cloud.fleets.empty() && std::ranges::any_of(submission.spec.job_specs(), [&](const RunSpec& kind) {
    submission.spec = kind;
    return control::may_rent(state, scheduler::Request::of(submission));
  });
}

// Charges the call for its memory. The request's text, its parsed form and the answer all grow with the submission.
void charge_memory(Call& call, const Submission& submission) {
  call.charge_memory(control::footprint_of(submission) * 2 + kJobViewMemoryEstimate * submission.spec.nodes +
                     Bytes{sizeof(Submission)} * std::ssize(submission.spec.after));
}

Result<> submit(Call& call, StoreReaders& store, const api::SubmitParams& params) {
  INSPAN_TRY(submission, read_submission(call, store));
  charge_memory(call, submission);
  INSPAN_TRY(dependencies, find_dependencies(call, store, submission.spec));
  if (waits_for_local_node(call)) return {};
  if (params.files_of && !(submission.spec.files.empty() && submission.spec.repos.empty())) {
    INSPAN_TRY(earlier, call.find_run(store, *params.files_of));
    INSPAN_CHECK(call.require_owner(earlier));
    if (earlier.spec().files != submission.spec.files || earlier.spec().repos != submission.spec.repos)
      return fail(ErrorKind::invalid, "`files` and `repos` differ from those of {}; `inspan apply` can send others",
                  earlier.submission->name);
    submission.origin.uploads = earlier.submission->origin.uploads;
  }
  if (submission.origin.uploads.size() != submission.spec.files.size() + submission.spec.repos.size()) {
    return fail(ErrorKind::invalid,
                "uploads: there must be one for each entry of `files` and `repos`, as `inspan apply` sends");
  }
  INSPAN_CHECK(call.server.files->check_uploads(submission));
  if (!call.server.store.is_shared() && os::free_space(call.server.folder).value_or(kMinFreeSpace) < kMinFreeSpace) {
    INSPAN_TRY(earlier, store::find_by_idempotency_key(store.state, submission));
    if (!earlier) return fail(ErrorKind::no_space, "the server's disk is full, so nothing was submitted");
  }
  call.server.engine->commit(
      [wanted = std::move(submission), after = std::move(dependencies), params,
       &server = call.server](Step& step) mutable -> Result<RunId> {
        INSPAN_TRY(earlier, store::find_by_idempotency_key(step.db, wanted));
        if (earlier) return *earlier;
        if (params.ask && may_rent(step.state, wanted))
          return fail(ErrorKind::would_rent, "a machine may be rented for this run");
        if (const auto id = params.update ? live_run_with_same_name(step.state, wanted) : std::nullopt) {
          Run& live = step.state.runs.at(*id);
          INSPAN_TRY(update, control::update_for(step.state, live, wanted,
                                                 params.restart || has_other_inputs(server, *live.submission, wanted)));
          if (update) {
            control::on_update(step.state, live, std::move(wanted), *update, step.now);
            return *id;
          }
        }
        INSPAN_TRY(waits_for, prerequisites_among(after, wanted.user, step));
        return control::on_submit(step.state, std::move(wanted), step.now, std::move(waits_for));
      },
      answer_with_run_later(call));
  return {};
}

// The part of a plan that only the engine knows.
struct PlanDraft {
  api::Plan plan;
  Submission submission;
  scheduler::Request request;
  std::optional<Microdollars> least_price;  // This is set if a fleet could grow for the run.
};

Result<std::shared_ptr<PlanDraft>> draft_of(const Server& server, const control::State& state, Submission submission,
                                            bool restart) {
  RunSpec& spec = submission.spec;
  api::Plan plan{.project = submission.project,
                 .user = submission.user,
                 .runs_in = spec.in_container() ? "container" : "host",
                 .unix_user = submission.origin.account.unix_user.value_or("inspan-" + submission.user)};
  submission.id = state.next_run;
  submission.name = spec.name.value_or("this run");
  if (const auto id = live_run_with_same_name(state, submission)) {
    const Run& live = state.runs.at(*id);
    plan.active_run = spec.name;
    INSPAN_TRY(update, control::update_for(state, live, submission,
                                           restart || has_other_inputs(server, *live.submission, submission)));
    if (update) plan.update = name_of(*update);
    INSPAN_CHECK(control::check_addresses(state, submission).and_then([&] {
      return control::complete_spec(state, submission);
    }));
  } else {
    INSPAN_CHECK(control::complete_submission(state, submission));
  }
  // The plan of a service is that of its next replica.
  plan.may_rent = spec.service && may_rent(state, submission);
  spec = spec.job_specs().front();
  plan.image = image_for(spec, server.settings);
  const scheduler::Request request = control::with_worth(state, scheduler::Request::of(submission));
  auto draft = std::make_shared<PlanDraft>(PlanDraft{std::move(plan), std::move(submission), request});
  if (control::may_rent(state, request)) {
    const auto site = control::site_of_volumes(state, *request.demand).value_or(std::nullopt);
    draft->least_price = state.cloud.market.least_price(*request.demand, site);
    draft->plan.may_rent = true;
  }
  return draft;
}

// Adds to `plan` the machines that would be rented. Returns where the run would start on those and on the machines that
// are booting, if it would.
std::vector<Placement> plan_machines(const PlanDraft& draft, const SchedulerSnapshot& snapshot, Time now,
                                     api::Plan& plan) {
  const RunSpec& spec = draft.submission.spec;
  const RunId run = draft.submission.id;
  autoscaler::PlanInput plan_input = snapshot.plan_input;
  plan_input.sandbox.enqueue(draft.request);
  plan_input.previewed = run;
  if (spec.array)
    plan_input.upcoming_children[run] = std::min(spec.array->size(), spec.array->limit.value_or(INT32_MAX)) - 1;
  const autoscaler::Plan machines = autoscaler::plan(std::move(plan_input), autoscaler::Market(snapshot.market), now);
  if (draft.least_price) plan.hourly_price = in_dollars(*draft.least_price);
  if (spec.sourcing.max_price) plan.max_price = in_dollars(*spec.sourcing.max_price);
  add_rents(machines, run, plan);
  if (machines.why_not_rented.contains(run)) plan.waits_for = printable(machines.why_not_rented.at(run));
  if (machines.awaited.contains(run)) plan.waits_for = fmt::format("waits for {} to boot", machines.awaited.at(run));
  if (!plan.rents.empty()) plan.waits_for = "waits for what is rented to boot";
  return machines.previewed;
}

// Completes the plan on a copy of the scheduler, on one of the forecaster's threads.
api::Plan plan_of(const Server& server, PlanDraft& draft, const SchedulerSnapshot& snapshot, const Visible& visible) {
  // Runs that were submitted after the draft was made may have taken its id.
  draft.submission.id = draft.request.run = draft.request.place = snapshot.next_run;
  const RunSpec& spec = draft.submission.spec;
  const Time now = os::now();
  api::Plan plan = std::move(draft.plan);
  const std::vector<Placement> rented =
      snapshot.market.fleets().empty() ? std::vector<Placement>() : plan_machines(draft, snapshot, now, plan);
  scheduler::Scheduler sandbox = snapshot.plan_input.sandbox;
  // If no machine is coming for the run, it takes any node that there is.
  scheduler::Preview preview =
      scheduler::preview(sandbox, rented.empty() ? scheduler::Request::of(draft.submission) : draft.request, now);
  if (!preview.admitted && !rented.empty()) preview.placements = rented;
  plan.priority = spec.priority.value_or(0);
  plan.priority_against_others = sandbox.projects().rank(sandbox.runs().at(draft.submission.id).owner, plan.priority);
  plan.preemptible = spec.preemptible.value_or(false);
  plan.max_duration_ms = spec.max_duration;
  if (!preview.admitted) {
    plan.why = why_of(sandbox, draft.submission.id, visible, server.settings.eviction_grace, now, plan.waits_for);
    plan.waits_for = plan.why->reasons.front().message;
  } else {
    plan.waits_for.reset();
    plan.may_rent &= spec.array || spec.service || !spec.after.empty() || !spec.schedule.empty();
    if (!plan.may_rent) plan.hourly_price.reset();
  }
  for (const RunId id : preview.victims) {
    const scheduler::RunEntry& victim = sandbox.runs().at(id);
    const scheduler::Request& run = *victim.request;
    plan.evicts.push_back({visible(run.project) ? std::optional(run.name) : std::nullopt, run.project, run.user,
                           amounts_of(victim.load)});
  }
  for (int job = 0; job < spec.nodes; ++job) {
    api::JobView& view = plan.jobs.emplace_back(view_of(spec, job));
    if (preview.placements.empty()) continue;
    const Placement& placement = preview.placements.at(job);
    view.node = placement.node;
    view.guaranteed = placement.seat.has_value();
    show_grant(placement.grant, view);
    const auto node = sandbox.node_index().find(placement.node);
    if (const auto warning = node ? enforcement_warning(*sandbox.node_index().node(*node).hardware) : std::nullopt)
      view.notices.push_back(printable(*warning));
  }
  return plan;
}

Result<> plan(Call& call, StoreReaders& store, const api::PlanParams& params) {
  INSPAN_TRY(submission, read_submission(call, store));
  charge_memory(call, submission);
  INSPAN_CHECK(find_dependencies(call, store, submission.spec));
  if (waits_for_local_node(call)) return {};
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(visibility_key, visibility_key_of(call, store));
  const std::string cache_key =
      fmt::format("plan {} for {} in {}, of {}, with {} {}", os::sha256_hex(call.request.body), call.user.name,
                  call.project, visibility_key, params.restart, net::header(call.request.headers, "content-type"));
  call.server.engine->read([shared_call = call.shared_from_this(), wanted = std::move(submission), visible, cache_key,
                            params](const control::State& state) mutable {
    Server& server = shared_call->server;
    const auto draft = draft_of(server, state, std::move(wanted), params.restart);
    if (!draft) return shared_call->refuse(draft.error());
    // The cache key has the state's version, since drafts for the same request differ as the state changes.
    server.forecaster->answer(
        *shared_call, SchedulerSnapshot::Kind::for_plans, fmt::format("{} at {}", cache_key, server.engine->version()),
        [&server, visible, ready = *draft, notices = shared_call->notices](const SchedulerSnapshot& snapshot) {
          api::Plan plan = plan_of(server, *ready, snapshot, visible);
          plan.notices = notices;
          return json::encode(plan);
        });
  });
  return {};
}

}  // namespace

void add_submit_routes(Router& router) {
  router.add(api::kSubmit, submit);
  router.add(api::kPlan, plan);
}

}  // namespace inspan::server
