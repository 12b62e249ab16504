// The limits on waiting work: how many runs a user or a project may have waiting, and how much of the server's memory
// those runs may take.
#pragma once

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// These defaults apply where a project's policy gives no `waiting_runs`. They are not stored, so a later version may
// change them.
inline constexpr int kDefaultWaitingRunsPerUser = 30'000;
inline constexpr int kDefaultWaitingRunsPerProject = 100'000;
inline constexpr Bytes kBacklogMemoryPerUser = kMegabyte * 256;
inline constexpr Bytes kBacklogMemoryPerProject = kGigabyte;

// An explicit `waiting_runs` allows this much memory for each run, if that comes to more than the defaults above.
inline constexpr Bytes kMemoryPerAllowedRun = kKilobyte * 16;

// Brings the backlogs up to date with a run that is new, has changed or has finished.
void update_backlog(State& state, Run& run);

// Fails if the submission would take its user or its project past a limit. A submission that has the name of an
// unfinished run is taken to replace that run.
Result<> check_backlog(const State& state, const Submission& submission);

// Returns whether an array must wait for one of its children to end before it makes another.
bool lacks_memory_for_child(const State& state, const Run& array);

}  // namespace inspan::control
