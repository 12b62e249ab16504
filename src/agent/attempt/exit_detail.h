// How a failed job's exit is described. The supervisor begins the sentence, and the agent adds what it saw of the disk.
#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include "model/attempt.h"

namespace inspan::attempt {

// The supervisor adds this when the job's last output says that a disk was full.
constexpr std::string_view kFailedToWrite = " (its output says that a write found no space)";

inline std::string detail_of_exit(const Ending& ending) {
  return ending.detail.empty() ? fmt::format("exited with code {}", ending.exit_code.value_or(-1)) : ending.detail;
}

}  // namespace inspan::attempt
