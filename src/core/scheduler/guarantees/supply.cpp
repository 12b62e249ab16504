#include "core/scheduler/guarantees/supply.h"

#include <algorithm>
#include <functional>
#include <span>

namespace inspan::scheduler {
namespace {

// Packs rack cells into racks. This is bin packing, which is quick for the few sizes that a cluster has. Past a bound
// on the steps the answer is no, which only ever holds more hardware back.
struct Packing {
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

Balance balance_of(const Ladder& ladder, const Counts& stock, const Counts& debt) {
  Balance balance;
  for (int level = ladder.top(); level >= 0; --level) {
    const int left = balance.spare[level] + stock[level] - debt[level];
    balance.spare[level] = std::max(left, 0);
    balance.missing[level] = std::max(-left, 0);
    for (int below = 0; below < level; ++below)
      balance.spare[below] += balance.spare[level] * ladder.parts[level][below];
  }
  return balance;
}

bool racks_suffice(Racks racks, const Debt& debt) {
  for (const auto& [rack, nodes] : debt.pinned) {
    racks[rack] -= nodes;
    if (racks[rack] < 0) return false;
  }
  Packing packing;
  for (const auto& [rack, free] : racks) ++packing.racks[free];
  std::vector<int> sizes = debt.floating;
  std::ranges::sort(sizes, std::greater());
  return packing.packs(sizes);
}

bool covers(const Ladder& ladder, const Stock& stock, const Debt& debt) {
  return balance_of(ladder, stock.cells, debt.cells).missing == Counts{} &&
         (!debt.has_racks() || racks_suffice(stock.racks, debt));
}

void add_offer(Stock& stock, const Ladder& ladder, const std::string& rack, const Counts& offer, int sign) {
  for (int level = 0; level <= ladder.top(); ++level) stock.cells[level] += sign * offer[level];
  if (!rack.empty() && offer[ladder.top()] > 0) stock.racks[rack] += sign;
}

}  // namespace inspan::scheduler
