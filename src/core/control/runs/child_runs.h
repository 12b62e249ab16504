// Arrays, schedules and services: parent runs that make child runs. Stored fields call a child run an element.
// The folder kinds/ has the rules of each.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Returns the name of the child with that ordinal, which counts from 0. The name has a dot, which no user's name for a
// run can have.
std::string child_name(const Run& parent, int ordinal);

// Returns the ordinal of the next child to make. `made` also counts the children that were adopted ahead of it.
int next_ordinal(const Run& parent);

// Makes and admits the next child of an array or a schedule.
void create_child(State& state, Run& parent, Time now);

// Returns the child that waits to be placed, or null.
const Run* unplaced_child(const State& state, const Run& parent);

// Returns a phrase that says how far the parent and its children have come.
std::string children_text(const State& state, const Run& parent, Time now);

// These are the parts of that phrase for an array or a schedule: "3 done, 1 failed", the same after "2 running", and
// the progress followed by why the next child waits, or replaced by why the parent is ending.
std::string counts_text(const ChildCounts& elements);
std::string running_text(const State& state, const Run& parent);
std::string with_child_status(const State& state, const Run& parent, std::string progress, Time now);

// Makes the child that is due, if one is, and ends the parent once it has no more children to make or to wait for.
void advance_parent(State& state, Run& parent, Time now);

// Counts a child that was found running after a restore as made, and returns its submission without an id. Returns
// nothing unless the parent is an array that has yet to make that child.
std::optional<Submission> adopt_child(State& state, Run& parent, int index);

void on_child_placed(State& state, const Run& child, Time now);
void on_child_finished(State& state, const Run& child, Time now);

}  // namespace inspan::control
