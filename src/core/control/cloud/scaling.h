// Keeps each rented fleet at the size that its file and the queue call for.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Something has happened that may call for a machine, or free one.
void stir_fleets(State& state, Time now);

// Once `Cloud::review_at` has come.
void review_fleets(State& state, Time now);

// What a node's agent has answered to being asked to leave.
void on_leave_answer(State& state, NodeState& node, bool leaves, Time now);

}  // namespace inspan::control
