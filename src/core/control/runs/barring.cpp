#include "core/control/runs/barring.h"

#include <algorithm>
#include <utility>

#include "core/control/runs/attempts.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/outcome.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

bool has_started(const Run& run) {
  return run.state.status != Status::pending &&
         std::ranges::all_of(run.jobs, [](const Attempt& job) { return job.progress.started_at.has_value(); });
}

// Returns whether the parent is an array whose children have all started, or a service with a replica that has started.
bool can_go_on(const State& state, const Run& parent) {
  if (parent.state.serving)
    return std::ranges::any_of(replicas_of(state, parent), [](const Run* replica) { return has_started(*replica); });
  return parent.spec().array && parent.state.elements->made == parent.spec().array->size() &&
         std::ranges::all_of(paired_with(state.elements, parent.id()),
                             [&](RunId child) { return has_started(state.runs.at(child)); });
}

}  // namespace

bool bar_run(State& state, Run& run, const std::string& reason, Time now) {
  if (is_final(run.state.status) || run.state.barred == reason) return false;
  run.state.barred = reason;
  state.changed(run);
  if (run.state.elements) {
    if (run.state.verdict || can_go_on(state, run)) return false;
    dequeue(state, run, now);
    run.state.status = Status::terminating;
    run.state.verdict = Outcome{.status = Status::terminated, .reason = reason};
    advance_parent(state, run, now);
  } else if (has_started(run)) {
    return false;
  } else if (run.state.replica) {
    retire(state, run, reason, now);
  } else if (run.state.status == Status::pending) {
    dequeue(state, run, now);
    finish(state, run, Status::terminated, reason, now);
  } else {
    // The attempt is killed because its node may yet ask for the assignment, which would carry the secrets as they are
    // then.
    stop_attempts(state, run, DesiredState::kill, reason, now);
  }
  return true;
}

void unbar_run(State& state, Run& run) {
  if (is_final(run.state.status) || std::exchange(run.state.barred, "").empty()) return;
  state.changed(run);
  if (run.state.serving) state.pending.services.insert(run.id());
}

void forbid_retry_if_barred(const Run& run, Outcome& verdict) {
  if (run.state.barred.empty() || !verdict.setback) return;
  if (is_blameless(verdict) || run.spec().retry || run.state.replica)
    verdict.reason += "; not tried again: " + run.state.barred;
  verdict.setback.reset();
}

}  // namespace inspan::control
