// Runs whose user has lost the right to start them. What is running goes on, and nothing more starts: no waiting run,
// no retry, no element of an array or a schedule, and no replica.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Gives whether that has ended the run, or has ruled out the rest of its elements. A caller bars an array, a schedule
// or a service before it bars their elements.
bool bar(State& state, Run& run, const std::string& reason, Time now);

// A run that is still going may be tried again, and a service may start replicas. What was ended stays so.
void unbar(State& state, Run& run);

// Changes the verdict on a barred run's last attempt to one that allows no other.
void forgo_retry(const Run& run, Verdict& verdict);

}  // namespace inspan::control
