// The life cycle of volumes. A backend makes and deletes them, and a machine has its volumes from its launch until it
// is gone.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Makes the backend calls that are due for volumes that are being created or deleted.
void advance_volumes(State& state, Time now);
void on_volume_answer(State& state, const BackendCall& call, const BackendAnswer& answer, Time now);

// Returns the instance that has the volume, or null.
const InstanceState* holder_of(const State& state, const std::string& key);

// Returns where a run with volumes must be. Fails unless the volumes exist, and are all in one zone.
Result<std::optional<autoscaler::Site>> site_of_volumes(const State& state, const scheduler::Demand& demand);

// Returns why the volume could not be made, or why the latest call about it failed.
BackendFailure error_of(const VolumeState& volume);

}  // namespace inspan::control
