// Applies what the agent has seen of a job's GPUs to the job's exit status. The supervisor cannot know those facts when
// it writes the status.
#pragma once

#include <optional>

#include "agent/attempt/local_attempt.h"

namespace inspan::agent {

// Returns whether a new cause replaces the one recorded before. A lesser cause does not replace a recent graver one.
bool should_replace(const attempt::FailureCause& failure_cause, const std::optional<attempt::FailureCause>& before);

// Amends the exit status in `progress` by the attempt's failure cause, unless the job succeeded. The attempt must have
// an exit status.
void amend_exit_status(const LocalAttempt& attempt, Progress& progress);

}  // namespace inspan::agent
