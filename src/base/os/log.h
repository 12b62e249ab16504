// The server's and the agent's own diagnostic log, which goes to standard error. Any thread may write to it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace inspan::log {

enum class Level : std::uint8_t { info, warning };

void write(Level level, const std::string& message);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace inspan::log
