// The clock, randomness, and facts about this machine and this process.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/types/quantity.h"

namespace inspan::os {

using Steady = std::chrono::steady_clock;

// Returns the time of day, ignoring brief jumps of the machine's clock. See base/os/clock.h.
Time now();

std::string random_bytes(std::size_t count);
std::string random_hex(std::size_t bytes);
std::string to_hex(std::string_view bytes);

// Returns this machine's name up to its first dot, in lower case.
std::string host_name();

// Returns an environment variable, or nullopt if it is unset or empty.
std::optional<std::string> variable(const std::string& name);
std::map<std::string, std::string> environment();

// Returns the path of another of inspan's programs. They are installed side by side.
std::string sibling_program(std::string_view name);

void raise_open_file_limit();

}  // namespace inspan::os
