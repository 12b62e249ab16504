// Rented machines that have joined and can no longer work: the silent ones, and those with a defect.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

// How long a new machine may have a defect, as while a service such as the fabric manager has yet to start.
Duration warm_up_of(const State& state, const Rental& rental);

// When every agent is silent, the server itself may be cut off. This tells whether a rented node is lost all the same.
bool outlasts_general_silence(const State& state, const NodeState& node, Time now);

// A node has been silent for `lost_after`. This gives true if it is rented and its machine is now being deleted.
// Otherwise it fares as any other node does.
bool delete_if_expendable(State& state, NodeState& node, bool general_silence, Time now);

// At each review. It gives back a machine that has failed for good, and announces one that cannot be given back.
void check_machine(State& state, RentalState& rental, Time now);

// Why a machine is still paid for although nothing shows that it works.
std::optional<std::string> why_stranded(const State& state, const RentalState& rental, Time now);

}  // namespace inspan::control
