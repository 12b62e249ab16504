#include "server/http/views/why.h"

#include "base/text/text.h"
#include "core/control/runs/child_runs.h"
#include "core/scheduler/explain/forecast.h"
#include "server/engine/request_coalescer.h"
#include "server/http/views/run_view.h"

namespace inspan::server {
namespace {

constexpr std::size_t kHoldersShown = 20;
constexpr std::size_t kNamesShown = 3;

std::vector<api::HolderView> holders_of(const scheduler::Scheduler& scheduler, RunId run, const Visible& visible) {
  std::vector<api::HolderView> views;
  for (const scheduler::Holder& holder : scheduler::holders_against(scheduler, run)) {
    if (views.size() == kHoldersShown) break;
    api::HolderView& view =
        views.emplace_back(api::HolderView{.project = scheduler.projects().project_of(holder.owner).policy.name,
                                           .user = scheduler.projects().owner(holder.owner).user,
                                           .granted = amounts_of(holder.load),
                                           .runs = static_cast<int>(holder.runs.size()),
                                           .first_end = holder.first_end});
    for (const RunId id : holder.runs) {
      if (view.names.size() < kNamesShown && visible(view.project))
        view.names.push_back(scheduler.runs().at(id).request->name);
    }
  }
  return views;
}

// Returns the run whose wait explains this one, or null if it does not wait. For an array or a schedule, that is its
// latest child run, if that has not been placed.
const Run* waiting_in(const control::State& state, RunId id) {
  const auto live = state.runs.find(id);
  if (live == state.runs.end()) return nullptr;
  const Run& run = live->second;
  const Run* element = run.state.elements ? control::unplaced_child(state, run) : nullptr;
  if (element != nullptr) return element;
  return run.state.status == Status::pending ? &run : nullptr;
}

// Explains a run that waits for something other than its place in the queue.
api::Why before_the_queue(const control::State& state, const Run& run, Time now) {
  api::Why why{.run = run.submission->name};
  if (state.is_paused() || run.submission->origin.pod) {
    why.reasons.push_back({"held", printable(control::why_pending(state, run, now))});
  } else if (!run.state.waits_for.empty()) {
    why.reasons.push_back({"dependency", control::why_pending(state, run, now)});
  } else if (run.state.elements) {
    why.reasons.push_back({"schedule", control::children_text(state, run, now)});
  } else {
    why.reasons.push_back({"retry", printable(control::why_pending(state, run, now))});
  }
  return why;
}

}  // namespace

api::Why why_of(const scheduler::Scheduler& scheduler, RunId run, const Visible& visible, Duration grace, Time now,
                const std::optional<std::string>& renting) {
  api::Why why{.run = scheduler.runs().at(run).request->name,
               .estimated_start = scheduler::estimate_start(scheduler, run, now, grace),
               .changes = scheduler::changes_that_start(scheduler, run, now)};
  if (const auto position = scheduler::position_of(scheduler, run, now)) {
    why.position = position->place;
    why.queue_length = position->of;
    why.guaranteed = position->guaranteed;
    why.holders = holders_of(scheduler, run, visible);
  }
  if (renting) why.reasons.push_back({"launch", printable(*renting)});
  for (const scheduler::Blocker& blocker : scheduler::blockers_of(scheduler, run, now, names_for(visible))) {
    if (renting && blocker.kind == scheduler::Obstacle::never) continue;
    why.reasons.push_back({std::string(name_of(blocker.kind)), printable(blocker.message + blocker.detail)});
  }
  return why;
}

Result<> explain_run(Call& call, StoreReaders& store, const api::RunParams& params, Forecaster& forecaster) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(visibility_key, visibility_key_of(call, store));
  call.engine.read([&forecaster, shared_call = call.shared_from_this(), asked = run.id(),
                    stored = api::Why{run.submission->name, run.state.status}, visible,
                    visibility_key](const control::State& state) {
    const Run* waiting = waiting_in(state, asked);
    if (waiting == nullptr) {
      const auto live = state.runs.find(asked);
      return shared_call->answer(live == state.runs.end() ? stored : api::Why{stored.run, live->second.state.status});
    }
    const RunId id = waiting->id();
    if (state.is_paused() || !state.scheduler.runs().contains(id))
      return shared_call->answer(before_the_queue(state, *waiting, os::now()));
    std::optional<std::string> renting = control::provisioning_status(state, id);
    if (!state.cloud.fleets.empty() && scheduler::why_never(state.scheduler, *state.scheduler.runs().at(id).request))
      renting = control::first_blocker(state, id, os::now(), names_for(visible));
    const auto forecast =
        [id, visible, renting, phase = state.scheduler.runs().at(id).phase,
         grace = state.settings.eviction_grace](const SchedulerSnapshot& snapshot) -> std::optional<std::string> {
      const scheduler::Scheduler& scheduler = snapshot.plan_input.sandbox;
      const auto run_entry = scheduler.runs().find(id);
      if (run_entry == scheduler.runs().end() || run_entry->second.phase != phase) return std::nullopt;
      return json::encode(why_of(scheduler, id, visible, grace, os::now(), renting));
    };
    forecaster.answer(*shared_call, SchedulerSnapshot::Kind::scheduler,
                      fmt::format("why {} for {}: {}", id, visibility_key, renting.value_or("")), forecast);
  });
  return {};
}

}  // namespace inspan::server
