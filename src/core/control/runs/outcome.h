// What an attempt's end means for its run, and whether the run is tried again.
#pragma once

#include <optional>

#include "core/model/run.h"

namespace inspan::control {

// Whose fault it is that an attempt did not start. For any other ending it is `Culprit::job`.
Culprit culprit_of(const Ending& ending);

// What an ended attempt amounts to by itself. Absent if it succeeded.
std::optional<Verdict> verdict_of(const RunSpec& spec, const Attempt& attempt);

// The run's verdict now that this attempt has ended too. Absent while nothing has gone wrong.
std::optional<Verdict> verdict_after(const Run& run, const Attempt& ended);

// Such a run goes back in the queue at once, and it does not count as a retry.
inline bool is_blameless(const Verdict& verdict) {
  return verdict.setback == Setback::eviction || verdict.setback == Setback::hardware ||
         verdict.setback == Setback::node;
}

// Once no attempt is live. A run that ended by itself before an eviction or a fault reached it is not run again.
Verdict final_verdict(const Run& run);

// The run's streak with this setback added, or nothing if `retry` does not cover it or has run out.
std::optional<Streak> extend_streak(const Run& run, Setback setback, Time now);

Duration wait_before_retry(const Streak& streak);

}  // namespace inspan::control
