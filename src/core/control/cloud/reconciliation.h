// Reconciles the instances on record with what each backend lists.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Requests the listings that are due: every few seconds while a machine is coming, going or silent, and seldom
// otherwise.
void request_listings(State& state, Time now);

void on_listed(State& state, const BackendCall& call, const BackendAnswer& answer, Time now);

// Returns whether the offer's backend and region have answered the server for at least `length`, up to now.
bool has_been_reachable(const State& state, const Offer& offer, Duration length, Time now);

}  // namespace inspan::control
