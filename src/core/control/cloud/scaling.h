// Keeps each rented fleet at the size that its file and the queue call for.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Schedules a review soon, because something has happened that may call for a machine or free one.
void request_fleet_review(State& state, Time now);

// Compares each fleet with its limits and with the queue, and rents or gives back machines. Call this once
// `Cloud::review_at` has come.
void review_fleets(State& state, Time now);

// Handles an agent's answer to `Orders::leave`, and gives the machine back if the agent agrees and the node is still
// empty.
void on_leave_answer(State& state, NodeState& node, bool leaves, Time now);

}  // namespace inspan::control
