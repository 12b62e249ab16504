// The delivery stage of an attempt, which lasts from the end of its processes until the server has its log, its samples
// and its outputs.
//
// A delivering attempt is live, so its run is not over and its node is not idle. But its grant is free, and a failure
// already stops the other jobs of its run. A node reports this stage, in `Progress::exit`, only if it lasts.
#pragma once

#include <optional>
#include <string_view>

#include "core/control/state.h"

namespace inspan::control {

// Returns what the attempt was granted, whether or not it still holds the grant.
inline const Grant& granted_to(const Attempt& attempt) {
  return attempt.released_grant ? *attempt.released_grant : attempt.grant;
}

// Handles a node's report that the processes of a live attempt have exited.
void on_exit(State& state, Attempt& attempt, const ExitStatus& exit, Time now);

// Ends the delivery stage of an attempt that has just got its `ending`. Returns whether the scheduler still holds its
// grant.
bool end_delivery(Attempt& attempt);

// Does what `outcome_after` does, for a run whose jobs may be delivering.
std::optional<Outcome> outcome_with_exits(const Run& run, const Attempt& ended);

// Ends the attempts of an aborted run whose delivery is stuck. A delivery that is moving is left to finish.
void abandon_stuck_deliveries(State& state, Run& run, Time now);

}  // namespace inspan::control
