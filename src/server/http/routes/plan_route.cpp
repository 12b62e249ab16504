// The route for a run's plan, which is a dry run of its submission.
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
#include "server/engine/forecaster.h"
#include "server/engine/request_coalescer.h"
#include "server/http/routes/routes.h"
#include "server/http/routes/submission.h"
#include "server/http/views/recovery_view.h"
#include "server/http/views/renting_view.h"
#include "server/http/views/run_view.h"
#include "server/http/views/why.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

// The part of a plan that only the engine knows.
struct PlanDraft {
  api::Plan plan;
  Submission submission;
  scheduler::Request request;
  std::optional<Microdollars> least_price;  // This is set if a fleet could grow for the run.
};

Result<std::shared_ptr<PlanDraft>> draft_of(const config::ServerSettings& settings, const control::State& state,
                                            Submission submission, const control::InputsDiffer& differ) {
  RunSpec& spec = submission.spec;
  api::Plan plan{.project = submission.project,
                 .user = submission.user,
                 .runs_in = spec.in_container() ? "container" : "host",
                 .unix_user = submission.origin.account.unix_user.value_or("inspan-" + submission.user)};
  submission.id = state.next_run;
  submission.name = spec.name.value_or("this run");
  INSPAN_TRY(preview, control::preview_submission(state, submission, differ));
  if (preview.name_is_live) plan.active_run = spec.name;
  if (preview.update) plan.update = name_of(*preview.update);
  // The plan of a service is that of its next replica.
  plan.may_rent = spec.service && control::may_rent(state, submission);
  spec = spec.job_specs().front();
  plan.image = image_for(spec, settings);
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
api::Plan plan_of(const config::ServerSettings& settings, PlanDraft& draft, const SchedulerSnapshot& snapshot,
                  const Visible& visible) {
  // Runs that were submitted after the draft was made may have taken its id.
  draft.submission.id = draft.request.run = draft.request.order_id = snapshot.next_run;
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
    plan.why = why_of(sandbox, draft.submission.id, visible, settings.eviction_grace, now, plan.waits_for);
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
  const int jobs = preview.placements.empty() ? spec.nodes : static_cast<int>(preview.placements.size());
  for (int job = 0; job < jobs; ++job) {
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

Result<> plan_run(Call& call, StoreReaders& store, const api::PlanParams& params, const Sealer& sealer,
                  const config::ServerSettings& settings, Forecaster& forecaster) {
  INSPAN_TRY(submission, read_submission(call, store, sealer));
  charge_memory(call, submission);
  INSPAN_CHECK(find_dependencies(call, store, submission.spec));
  if (waits_for_local_node(call)) return {};
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(visibility_key, visibility_key_of(call, store));
  const std::string cache_key =
      fmt::format("plan {} for {} in {}, of {}, with {} {}", os::sha256_hex(call.request.body), call.user.name,
                  call.project, visibility_key, params.restart, net::header(call.request.headers, "content-type"));
  call.engine.read([&settings, &forecaster, shared_call = call.shared_from_this(), wanted = std::move(submission),
                    visible, cache_key,
                    differ = inputs_differ(sealer, params.restart)](const control::State& state) mutable {
    const auto draft = draft_of(settings, state, std::move(wanted), differ);
    if (!draft) return shared_call->refuse(draft.error());
    if (auto warning = time_limit_warning((*draft)->submission.spec))
      shared_call->notices.push_back(std::move(*warning));
    // The cache key has the state's version, since drafts for the same request differ as the state changes.
    forecaster.answer(
        *shared_call, SchedulerSnapshot::Kind::for_plans,
        fmt::format("{} at {}", cache_key, shared_call->engine.version()),
        [&settings, visible, ready = *draft, notices = shared_call->notices](const SchedulerSnapshot& snapshot) {
          api::Plan plan = plan_of(settings, *ready, snapshot, visible);
          plan.notices = notices;
          return json::encode(plan);
        });
  });
  return {};
}

}  // namespace

void add_plan_route(Router& router, const Sealer& sealer, const config::ServerSettings& settings,
                    Forecaster& forecaster) {
  router.add(api::kPlan, plan_run, sealer, settings, forecaster);
}

}  // namespace inspan::server
