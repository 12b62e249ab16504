// The exit code of a run, which agrees with its status.
#pragma once

#include <optional>

#include "core/model/run.h"

namespace inspan::control {

// The exit code of a run that is not done although its command exited with 0, as after saving its work at its
// max_duration.
inline constexpr int kCutShort = 125;

// Returns the run's exit code, which is 0 only for a run that is done. Returns nothing until the run is over, and if no
// command gave a code.
inline std::optional<int> exit_code_of(const RunState& run) {
  if (!is_final(run.status)) return std::nullopt;
  return run.status != Status::done && run.exit_code == 0 ? kCutShort : run.exit_code;
}

}  // namespace inspan::control
