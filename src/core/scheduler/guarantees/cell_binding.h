// Takes a run that a project's cells have admitted onto the hardware, evicting as few borrowers as it can.
#pragma once

#include <tl/expected.hpp>

#include "core/model/grant.h"
#include "core/scheduler/guarantees/cells.h"

namespace inspan::scheduler {

struct Seated {
  Spot spot;  // in the cluster
  Seat seat;
};

// Binds the members that are not yet bound. When one has no room after all, as where a port is taken or the guarantee
// is short, it undoes that and gives the member's node in the project's pool.
tl::expected<std::vector<Seated>, NodeId> seat(Cells& cells, Pool& cluster, int team, const Demand& demand,
                                               const Spots& spots, Time now);

}  // namespace inspan::scheduler
