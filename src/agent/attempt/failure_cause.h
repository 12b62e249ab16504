// What the agent has seen of a job's GPUs, which its supervisor cannot know when it writes the ending.
#pragma once

#include <optional>

#include "agent/attempt/supervised.h"

namespace inspan::agent {

// A lesser blame does not replace a graver.
bool replaces(const attempt::Blame& blame, const std::optional<attempt::Blame>& before);

// For an attempt that has an ending.
void amend_ending(const Supervised& attempt, Progress& progress);

}  // namespace inspan::agent
