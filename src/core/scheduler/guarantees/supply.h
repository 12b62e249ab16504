// Whether the cells that are owed to projects can all be bound, on nodes of one kind.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/scheduler/placement/gpu_topology.h"

namespace inspan::scheduler {

using Racks = std::map<std::string, int>;  // whole nodes, by rack label

// Free cells. Work that can be evicted does not count as occupying them.
struct Stock {
  Counts cells{};
  Racks racks;
};

// Cells that are guaranteed and not bound. The nodes of rack cells count in `cells` too.
struct Debt {
  Counts cells{};
  Racks pinned;               // the rest of cells that are partly bound
  std::vector<int> floating;  // the sizes of those that can still go to any rack

  bool has_racks() const { return !pinned.empty() || !floating.empty(); }
};

// By level, what is left once the debt is met, and what is missing. What is left of one level counts towards those
// below.
struct Balance {
  Counts spare{};
  Counts missing{};
};
Balance balance_of(const Ladder& ladder, const Counts& stock, const Counts& debt);

bool racks_suffice(Racks racks, const Debt& debt);

bool covers(const Ladder& ladder, const Stock& stock, const Debt& debt);

// Puts a node's cells into a stock, or with a sign of -1 takes them out.
void add_offer(Stock& stock, const Ladder& ladder, const std::string& rack, const Counts& offer, int sign);

}  // namespace inspan::scheduler
