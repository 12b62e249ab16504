// The limits on waiting work: how many runs a user or a project may have waiting, and how much memory those may take.
#pragma once

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// These hold where a project's terms give no `waiting_runs`. They are not stored, so a later version may change them.
inline constexpr int kDefaultWaitingRunsPerUser = 30'000;
inline constexpr int kDefaultWaitingRunsPerProject = 100'000;
inline constexpr Bytes kBacklogMemoryPerUser = kMegabyte * 256;
inline constexpr Bytes kBacklogMemoryPerProject = kGigabyte;

// A stated `waiting_runs` allows so much memory for each run, if that is more than the above.
inline constexpr Bytes kMemoryPerAllowedRun = kKilobyte * 16;

// Brings the backlogs up to date with a run that is new, has changed or has finished.
void recount(State& state, Run& run);

// Fails if the submission would take its user or its project past a limit. One that has the name of an unfinished run
// is taken to replace that run.
Result<> check_backlog(const State& state, const Submission& submission);

// Gives whether an array must wait for one of its elements to end before it makes another.
bool lacks_memory_for_element(const State& state, const Run& array);

}  // namespace inspan::control
