// The parts of a run's view that tell the story of its attempts, and what its jobs have saved.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/model/run.h"
#include "protocol/api/runs.h"

namespace inspan::server {

// Adds the latest `max_attempts` of a run that has been tried again, and its running and useful time over all attempts.
void add_story(const Run& run, std::size_t max_attempts, api::RunView& view);

void add_last_save(const Run& run, const Attempt& attempt, api::JobView& view);

// Returns a plan's warning for a task that looks as if it would go on after its time limit, and would not.
std::optional<std::string> time_limit_warning(const RunSpec& spec);

}  // namespace inspan::server
