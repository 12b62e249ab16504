// Allotment, which gives each guaranteed cell a kind of node such that the hardware can hold all the cells at once.
#pragma once

#include <span>
#include <vector>

#include "base/types/result.h"
#include "core/model/project_policy.h"
#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct AllottedCell {
  std::string project;
  CellRecord record;
  bool in_use = false;  // A cell that is in use cannot change its kind.
};

using Allotment = std::vector<AllottedCell>;  // The cells are sorted by id.

// Returns every project's cells, with those of `projects` replaced. Cells that are still wanted stay as they are. On
// failure, the error says what is short.
Result<Allotment> allot(const NodeIndex& node_index, Allotment cells, std::span<const ProjectPolicy> projects);

// Moves the idle cells that their kind can no longer hold to a kind that can. Call it after the nodes have changed.
Allotment reallot(const NodeIndex& node_index, Allotment cells);

// Adds so many of a cell's nodes to a debt, or with a sign of -1 takes them out. `rack` is where the cell is partly
// bound, if it is.
void add_debt(CellDebt& debt, const Guarantee& shape, int level, int nodes, const std::string& rack, int sign);

inline bool is_rack_cell(const Guarantee& shape) {
  return shape.nodes > 1 && shape.within == Locality::rack;
}

}  // namespace inspan::scheduler
