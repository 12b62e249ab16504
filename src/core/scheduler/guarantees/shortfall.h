// What becomes of guarantees when the hardware does not cover them: a node is out, or a new guarantee finds its GPUs
// occupied. Nothing is killed. The oldest cells are served first.
#pragma once

#include <string>
#include <vector>

#include "core/scheduler/guarantees/cells.h"

namespace inspan::scheduler {

// Decides which of a shelf's cells are owed, binds those that firm work is in the way of so that no more moves in, and
// opens the members that can be used. Gives a member whose node is gone and that has a spare one waiting, if there is
// any: the caller must unseat its jobs, and call again.
std::optional<MemberId> reckon(Cells& cells, Pool& cluster, int shelf);

struct Shortfall {
  MilliGpus gpus;
  std::vector<std::string> causes;
};
Shortfall shortfall_of(const Cells& cells, const Pool& cluster, int team);

}  // namespace inspan::scheduler
