// Counts what the workload really reaches, so that no feature drops out of the simulation unnoticed.
#pragma once

#include <string_view>
#include <vector>

#include "simulation/actions.h"

namespace inspan::simulation {

// After a commit.
void count_features(World& world, const Changes& changes);

// The actions, events and features that should have happened and did not.
std::vector<std::string_view> never_reached(const Tally& tally, const std::vector<Action>& actions);

}  // namespace inspan::simulation
