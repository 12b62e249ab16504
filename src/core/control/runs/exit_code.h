// The exit code of a run, which agrees with its status.
#pragma once

#include <optional>

#include "core/model/run.h"

namespace inspan::control {

// The code of a run that is not done although its command exited with 0, as after saving at its max_duration.
inline constexpr int kCutShort = 125;

// It is 0 only for a run that is done. It is absent until the run is over, and if no command gave one.
inline std::optional<int> exit_code_of(const RunState& run) {
  if (!is_final(run.status)) return std::nullopt;
  return run.status != Status::done && run.exit_code == 0 ? kCutShort : run.exit_code;
}

}  // namespace inspan::control
