// Gives each guaranteed cell a kind of node, such that the hardware can hold them all at once.
#pragma once

#include <span>
#include <vector>

#include "base/types/result.h"
#include "core/model/terms.h"
#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct Allotted {
  std::string project;
  CellRecord record;
  bool in_use = false;  // and so cannot change its kind
};

using Allotment = std::vector<Allotted>;  // by id

// Every project's cells, with those of these replaced. The ones that are kept stay as they are. Fails with what is
// short.
Result<Allotment> allot(const Books& books, Allotment cells, std::span<const ProjectTerms> projects);

// After the nodes have changed: moves the cells that their kind can no longer hold to one that can.
Allotment reallot(const Books& books, Allotment cells);

// Adds so many of a cell's nodes to a debt, or with a sign of -1 takes them out. `rack` is where the cell is partly
// bound.
void add_debt(Debt& debt, const Guarantee& shape, int level, int nodes, const std::string& rack, int sign);

inline bool is_rack_cell(const Guarantee& shape) {
  return shape.nodes > 1 && shape.within == Within::rack;
}

}  // namespace inspan::scheduler
