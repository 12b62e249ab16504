// Arrays, schedules and services: parent runs that make child runs. Stored fields call a child run an element.
// core/control/services/services.h has the rules for services.
//
// An array has at most one child in the queue, and makes the next when that one is placed. So an array costs the same
// to submit and to keep whatever its size.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Returns the name of the child with that ordinal, which counts from 0. The name has a dot, which no user's name for a
// run can have.
std::string child_name(const Run& parent, int ordinal);

// Returns the child that waits to be placed, or null.
const Run* unplaced_child(const State& state, const Run& parent);

// Returns a phrase that says how far the parent and its children have come.
std::string children_text(const State& state, const Run& parent, Time now);

// Makes the child that is due, if one is, and ends the parent once it has no more children to make or to wait for.
void advance_parent(State& state, Run& parent, Time now);

// Counts a child that was found running after a restore as made, and returns its submission without an id. Returns
// nothing unless the parent is an array that has yet to make that child.
std::optional<Submission> adopt_child(State& state, Run& parent, int index);

void on_child_placed(State& state, const Run& element, Time now);
void on_child_finished(State& state, const Run& element, Time now);

}  // namespace inspan::control
