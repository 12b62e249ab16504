// Arrays, schedules and services: runs that make other runs, their elements. services.h has the rules of the last.
//
// An array has at most one element in the queue, and makes the next when that one is placed. So it costs the same to
// submit and to keep whatever its size.
#pragma once

#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Of the one made at that turn, from 0. The dot is in no name that a user can give.
std::string element_name(const Run& parent, int turn);

// The one that waits to be placed, if any.
const Run* latest_if_unplaced(const State& state, const Run& parent);

// Where it stands, in a phrase.
std::string elements_text(const State& state, const Run& parent, Time now);

// Makes the element that is due, if one is, and ends the parent once it has no more to make or to wait for.
void advance(State& state, Run& parent, Time now);

// For an element that is found running after a restore: counts it as made, and gives its submission without an id. That
// is absent if the parent is not an array that has yet to make it.
std::optional<Submission> adopt_element(State& state, Run& parent, int index);

void on_element_placed(State& state, const Run& element, Time now);
void on_element_finished(State& state, const Run& element, Time now);

}  // namespace inspan::control
