// What an attempt's end means for its run, and whether the run is tried again.
#pragma once

#include <optional>

#include "core/model/run.h"

namespace inspan::control {

// Returns whose fault it is that an attempt did not start. For any other exit status, returns `Culprit::job`.
Culprit culprit_of(const ExitStatus& ending);

// Returns the outcome that an ended attempt amounts to by itself, or nothing if it succeeded.
std::optional<Outcome> outcome_of(const RunSpec& spec, const Attempt& attempt);

// Returns the run's outcome now that this attempt has ended too, or nothing while the run is to go on.
std::optional<Outcome> outcome_after(const Run& run, const Attempt& ended);

// Returns whether the cause was outside the run. Such a run goes back in the queue at once, which does not count as a
// retry.
inline bool is_blameless(const Outcome& verdict) {
  return verdict.setback == RetryCause::eviction || verdict.setback == RetryCause::hardware ||
         verdict.setback == RetryCause::node || verdict.setback == RetryCause::snapshot;
}

// Returns whether the spec's `retry` covers the cause.
bool retry_covers(const RunSpec& spec, RetryCause setback);

// Returns the outcome of a run that has no live attempt left. A run that ended by itself before an eviction or a fault
// reached it is not run again.
Outcome final_outcome(const Run& run);

// Returns the run's retry streak with this failure added, or nothing if `retry` does not cover the cause or has run
// out.
std::optional<RetryStreak> extend_streak(const Run& run, RetryCause setback, Time now);

// Counts an attempt that `retry` covers against `max_attempts`. Returns false, and says so in the outcome, if the run
// has had all its attempts.
bool count_attempt(Run& run, Outcome& verdict);

Duration retry_backoff(const RetryStreak& streak);

// Returns how long a task waits before its next attempt, after a cause that its `retry` covers.
Duration task_backoff(const Run& run, RetryCause setback, const RetryStreak& streak);

}  // namespace inspan::control
