#include "core/scheduler/guarantees/supply.h"

#include <algorithm>
#include <functional>
#include <span>

namespace inspan::scheduler {
namespace {

// Packs rack cells into racks. This is bin packing, which is quick for the few sizes that a cluster has. Past a bound
// on the steps the answer is no, which only ever holds more hardware back.
struct RackPacking {
  std::map<int, int> racks;  // For each number of free nodes, how many racks have it.
  int steps_left = 20'000;

  bool packs(std::span<const int> sizes) {
    if (sizes.empty()) return true;
    const int size = sizes.front();
    if (size == sizes.back()) {
      std::ptrdiff_t room = 0;
      for (const auto& [free, count] : racks) room += free / size * count;
      return room >= std::ssize(sizes);
    }
    for (auto rack = racks.lower_bound(size); rack != racks.end() && --steps_left > 0; ++rack) {
      if (rack->second == 0) continue;
      int& smaller = racks[rack->first - size];
      --rack->second;
      ++smaller;
      if (packs(sizes.subspan(1))) return true;
      ++rack->second;
      --smaller;
    }
    return false;
  }
};

}  // namespace

CellBalance balance_of(const GpuTopology& topology, const CellCounts& supply, const CellCounts& debt) {
  CellBalance balance;
  for (int level = topology.top(); level >= 0; --level) {
    const int left = balance.spare[level] + supply[level] - debt[level];
    balance.spare[level] = std::max(left, 0);
    balance.missing[level] = std::max(-left, 0);
    for (int below = 0; below < level; ++below)
      balance.spare[below] += balance.spare[level] * topology.parts[level][below];
  }
  return balance;
}

bool racks_suffice(Racks racks, const CellDebt& debt) {
  for (const auto& [rack, nodes] : debt.pinned) {
    racks[rack] -= nodes;
    if (racks[rack] < 0) return false;
  }
  RackPacking packing;
  for (const auto& [rack, free] : racks) ++packing.racks[free];
  std::vector<int> sizes = debt.floating;
  std::ranges::sort(sizes, std::greater());
  return packing.packs(sizes);
}

bool covers(const GpuTopology& topology, const CellSupply& supply, const CellDebt& debt) {
  return balance_of(topology, supply.cells, debt.cells).missing == CellCounts{} &&
         (!debt.has_racks() || racks_suffice(supply.racks, debt));
}

void add_free_cells(CellSupply& supply, const GpuTopology& topology, const std::string& rack,
                    const CellCounts& free_cells, int sign) {
  for (int level = 0; level <= topology.top(); ++level) supply.cells[level] += sign * free_cells[level];
  if (!rack.empty() && free_cells[topology.top()] > 0) supply.racks[rack] += sign;
}

}  // namespace inspan::scheduler
