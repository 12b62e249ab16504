// Compares what each backend lists with the rentals on record.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Asks for the listings that are due: every few seconds while a machine is coming, going or silent, and seldom
// otherwise.
void tend_surveys(State& state, Time now);

void on_listed(State& state, const Errand& errand, const Answer& answer, Time now);

// Whether the offer's backend and region have answered the server for at least so long, up to now.
bool has_been_reachable(const State& state, const Offer& offer, Duration length, Time now);

}  // namespace inspan::control
