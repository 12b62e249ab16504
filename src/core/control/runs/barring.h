// Bars the runs of a user who has lost the right to start them. What is running goes on, and nothing more starts: no
// waiting run, no retry, no child of an array or a schedule, and no replica.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Bars the run. Returns whether that has ended the run, or has ruled out the rest of its children. The caller must bar
// an array, a schedule or a service before it bars their children.
bool bar_run(State& state, Run& run, const std::string& reason, Time now);

// Lifts the bar, so that a live run may be tried again and a service may start replicas. What the bar has ended stays
// ended.
void unbar_run(State& state, Run& run);

// Clears the retry cause from the outcome of a barred run, so that it gets no further attempt.
void forbid_retry_if_barred(const Run& run, Outcome& verdict);

}  // namespace inspan::control
