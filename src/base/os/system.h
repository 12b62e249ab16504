// The clock, randomness and facts about this machine and process.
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

Time now();

std::string random_bytes(std::size_t count);
std::string random_hex(std::size_t bytes);
std::string to_hex(std::string_view bytes);

// Up to its first dot, in lower case.
std::string host_name();

// Absent when it is unset or empty.
std::optional<std::string> variable(const std::string& name);
std::map<std::string, std::string> environment();

// The path of another of inspan's programs, which are installed side by side.
std::string sibling_program(std::string_view name);

void raise_open_file_limit();

}  // namespace inspan::os
