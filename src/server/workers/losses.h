// Tells users that the server has cut or deleted an attempt's log or outputs: in its record, and with an event.
#pragma once

#include <cstdint>
#include <string>

#include "core/control/runs/losses.h"
#include "server/engine/engine.h"

namespace inspan::server {

using control::Loss;

// Record a loss, on the engine's thread. Both do nothing for a loss that is on record already, or whose run has been
// pruned. `mark_loss` makes no event, and returns whether the loss is new.
Result<bool> mark_loss(Step& step, const Loss& loss);
Result<> announce_loss(Step& step, const Loss& loss);

}  // namespace inspan::server
