// Records that the server has cut or deleted an attempt's log or outputs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

struct Loss {
  enum class Kind : std::uint8_t { log_cut, log_deleted, outputs_deleted };

  Kind kind = Kind::log_cut;
  AttemptKey key;
  std::string cause;
};

// Notes the loss in the attempt, and returns whether that changed it.
bool note_loss(Attempt& attempt, const Loss& loss);

// Notes the loss if the attempt is in the live state, and returns whether the loss is new. Returns nothing if the
// attempt is only in the store, where the caller must then note it.
std::optional<bool> on_loss(State& state, const Loss& loss);

}  // namespace inspan::control
