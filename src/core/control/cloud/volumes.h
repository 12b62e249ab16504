// Volumes, which a backend makes and deletes, and which a machine has from its launch until it is gone.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

void tend_volumes(State& state, Time now);
void on_volume_answer(State& state, const Errand& errand, const Answer& answer, Time now);

// The rental that has it, if any.
const RentalState* holder_of(const State& state, const std::string& key);

// Where a run with volumes must be. Fails unless they exist, and are all in one zone.
Result<std::optional<autoscaler::Site>> site_of_volumes(const State& state, const scheduler::Demand& demand);

// Why the volume could not be made, or why the latest call about it failed.
Cause error_of(const VolumeState& volume);

}  // namespace inspan::control
