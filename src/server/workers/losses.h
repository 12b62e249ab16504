// Tells users that the server has cut or deleted an attempt's log or outputs: in its record, and with an event.
#pragma once

#include <cstdint>
#include <string>

#include "server/engine/engine.h"

namespace inspan::server {

struct Loss {
  enum class Kind : std::uint8_t { log_cut, log_deleted, outputs_deleted };

  Kind kind = Kind::log_cut;
  AttemptKey key;
  std::string cause;
};

// Record a loss, on the engine's thread. Both do nothing for a loss that is on record already, or whose run has been
// pruned. `mark_loss` makes no event, and returns whether the loss is new.
Result<bool> mark_loss(Step& step, const Loss& loss);
Result<> announce_loss(Step& step, const Loss& loss);

}  // namespace inspan::server
