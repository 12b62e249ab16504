// Applying a changed file to a run that is live.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

enum class Update : std::uint8_t { none, in_place, rolling };
INSPAN_VALUES(Update, none, in_place, rolling)

// What it takes to make `live` as `wanted`, which this completes. Absent if it has to be stopped and submitted anew.
// `renews` says that its jobs would differ in what the core cannot see, such as the values of variables.
Result<std::optional<Update>> update_for(const State& state, const Run& live, Submission& wanted, bool renews);

void on_update(State& state, Run& live, Submission wanted, Update update, Time now);

Submission revised(Submission submission, const Revision& revision);

// Gives up a service's version that is on trial.
void roll_back(State& state, Run& service, const std::string& cause, Time now);

}  // namespace inspan::control
