// The scheduler's ids. Each has its own type, so mixing two of them does not compile. Only a cell's id is ever stored.
#pragma once

#include <cstdint>

#include "base/types/id.h"

namespace inspan::scheduler {

// These ids mean the same in every pool.
using ProjectId = Id<struct ProjectTag>;
using OwnerId = Id<struct OwnerTag>;              // An owner is one user in one project.
using CellId = Id<struct CellTag, std::int64_t>;  // Its value is that of CellRecord::id.

// These ids mean something only in the pool that gave them out.
using NodeId = Id<struct NodeTag>;
using NodeClassId = Id<struct NodeClassTag>;
using EqClassId = Id<struct EqClassTag>;  // It names an EquivalenceClass of the queue.
using AccountId = Id<struct AccountTag>;  // It names a FairShareAccount of the queue.

}  // namespace inspan::scheduler
