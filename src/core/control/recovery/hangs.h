// Finds out where a hung run stands before it is stopped. Every job first saves its ranks' stacks, and no job is
// stopped until all have, since the first rank to go would make the others crash.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// Asks the run's jobs for their stacks. The run is stopped, with `reason`, once they have answered or time is up.
void inspect_hang(State& state, Run& run, const std::string& reason, Time now);

// Stops the run if its inspection is over. Call it when a job reports, and at the run's recovery timer.
void review_hang(State& state, Run& run, Time now);

struct HangDiagnosis {
  std::optional<int> job;  // The job of the rank that differs.
  std::string text;
};

// Names the rank that stands in another place than the rest, or says that this cannot be told.
HangDiagnosis diagnose_hang(const std::vector<Attempt>& jobs);

}  // namespace inspan::control
