// Counts free cells against owed cells on one kind of node, to tell whether all the owed cells can be bound at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/scheduler/placement/gpu_topology.h"

namespace inspan::scheduler {

using Racks = std::map<std::string, int>;  // The number of whole nodes, by rack label.

// The free cells of a node class. Preemptible work does not count as occupying them.
struct CellSupply {
  CellCounts cells{};
  Racks racks;
};

// The cells of a node class that are guaranteed and not bound. The nodes of rack cells count in `cells` too.
struct CellDebt {
  CellCounts cells{};
  Racks pinned;               // The remaining nodes of the rack cells that are partly bound.
  std::vector<int> floating;  // The sizes of the rack cells that can still go to any rack.

  bool has_racks() const { return !pinned.empty() || !floating.empty(); }
};

// By level, what is left once the debt is met, and what is missing. What is left of one level is split, and counts
// towards the levels below.
struct CellBalance {
  CellCounts spare{};
  CellCounts missing{};
};
CellBalance balance_of(const GpuTopology& topology, const CellCounts& supply, const CellCounts& debt);

bool racks_suffice(Racks racks, const CellDebt& debt);

bool covers(const GpuTopology& topology, const CellSupply& supply, const CellDebt& debt);

// Adds a node's free cells to a supply, or with a sign of -1 takes them out.
void add_free_cells(CellSupply& supply, const GpuTopology& topology, const std::string& rack,
                    const CellCounts& free_cells, int sign);

}  // namespace inspan::scheduler
