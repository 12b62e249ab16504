// Applies a changed file to a live run, in place or as a rolling update.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

enum class Update : std::uint8_t { none, in_place, rolling };
INSPAN_VALUES(Update, none, in_place, rolling)

// Completes `wanted`, and returns the kind of update that turns `live` into it. Returns nothing if the run has to be
// stopped and submitted anew. `renews` says that the jobs would differ in what the core cannot see, such as the values
// of variables.
Result<std::optional<Update>> update_for(const State& state, const Run& live, Submission& wanted, bool renews);

void on_update(State& state, Run& live, Submission wanted, Update update, Time now);

// Returns the submission with the spec, the origin and the sealed values of that revision.
Submission revised(Submission submission, const Revision& revision);

// Gives up a service's unproven version, and returns to its fallback.
void roll_back(State& state, Run& service, const std::string& cause, Time now);

}  // namespace inspan::control
