// A task runs its jobs to their end, and is tried again only as its `retry` says.

#include "core/control/kinds/kind.h"
#include "core/control/recovery/healing.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/outcome.h"
#include "core/control/runs/runs.h"

namespace inspan::control {

void KindPolicy::enqueue(State& state, Run& run, Time now) const {
  if (!why_held(run)) join_queue_when_due(state, run, now);
}

bool KindPolicy::agrees_to_replacement(const Run& run) const {
  return run.spec().retry && run.spec().retry->on_interruption;
}

bool KindPolicy::could_be_tried_again(const Run& run) const {
  const std::optional<Outcome>& verdict = run.state.verdict;
  // Nothing that its other jobs report can change the outcome of a run that has reached its time limit.
  if (verdict && verdict->setback == RetryCause::timeout && verdict->status == Status::terminated &&
      !retry_covers(run.spec(), RetryCause::timeout))
    return false;
  return agrees_to_replacement(run) && (!verdict || verdict->setback);
}

std::optional<Duration> KindPolicy::retry_delay(State& /*state*/, Run& run, Outcome& outcome,
                                                const std::optional<RetryStreak>& streak, Time /*now*/) const {
  if (!streak || !count_attempt(run, outcome)) return std::nullopt;
  return task_backoff(run, *outcome.setback, *streak);
}

// A run that heals stays where its files are, unless it keeps crashing there.
bool KindPolicy::avoids_failed_node(const Run& run) const {
  return !heals(run);
}

void KindPolicy::stop(State& state, Run& run, DesiredState want, const std::string& user, Time now) const {
  if (run.state.status == Status::pending) {
    dequeue(state, run, now);
    return finish(state, run, Status::terminated, stop_reason(want, user), now);
  }
  run.state.abort_requested |= want == DesiredState::kill;
  stop_attempts(state, run, want, stop_reason(want, user), now);
}

bool KindPolicy::end_if_unstarted(State& state, Run& run, Time now) const {
  if (has_started(run)) return false;
  if (run.state.status == Status::pending) {
    dequeue(state, run, now);
    finish(state, run, Status::terminated, run.state.barred, now);
  } else {
    // The attempt is killed because its node may yet ask for the assignment, which would carry the secrets as they are
    // then.
    stop_attempts(state, run, DesiredState::kill, run.state.barred, now);
  }
  return true;
}

}  // namespace inspan::control
