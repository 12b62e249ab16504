// What a pool's nodes lack for a run, whoever else is waiting.
#pragma once

#include <string>

#include "core/scheduler/explain/explain.h"

namespace inspan::scheduler {

// For a run that no nodes of `empty` can hold. `whole` is what to call them together.
std::string why_unfit(const Books& empty, const Demand& demand, std::string_view whole);

// For one that the free room of `books` cannot hold.
Blocker why_no_room(const Pool& pool, const Demand& demand);

// The most that any open node has free of what the run is short of there, if that is an amount.
std::optional<Shortage> nearest_shortage(const Books& books, const Demand& demand);

}  // namespace inspan::scheduler
