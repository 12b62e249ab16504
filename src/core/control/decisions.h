// Turns the scheduler's decisions into changes to runs.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

void apply_decision(State& state, scheduler::Decision decision, Time now);

}  // namespace inspan::control
