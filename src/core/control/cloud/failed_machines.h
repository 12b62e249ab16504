// Handles rented machines that have joined and can no longer work, because they are silent or have a defect.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Returns how long a new machine may have a defect, as while a service such as the fabric manager has yet to start.
Duration warm_up_of(const State& state, const Instance& instance);

// Returns whether a rented node is lost even during a general silence, when the server itself may be cut off.
bool outlasts_general_silence(const State& state, const NodeState& node, Time now);

// Handles a node that has been silent for `lost_after`. Returns true if the node is rented and its machine is now being
// deleted. Otherwise the node is treated like any other.
bool delete_if_expendable(State& state, NodeState& node, bool general_silence, Time now);

// Gives back a machine that has failed for good, and logs a warning about one that cannot be given back. Called at each
// review.
void check_instance(State& state, InstanceState& instance, Time now);

// Returns why a machine is still paid for although nothing shows that it works, or nothing if that is not the case.
std::optional<std::string> why_stranded(const State& state, const InstanceState& instance, Time now);

}  // namespace inspan::control
