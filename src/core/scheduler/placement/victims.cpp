#include "core/scheduler/placement/victims.h"

#include <algorithm>
#include <cmath>

namespace inspan::scheduler {
namespace {

struct Rooms {
  Room free;
  Room bindable;

  void vacate(const Allocation& allocation) {
    free += allocation.use;
    if (allocation.is_non_preemptible() && !bindable.devices.empty()) bindable += allocation.use;
  }

  void reoccupy(const Allocation& allocation) {
    free -= allocation.use;
    if (allocation.is_non_preemptible() && !bindable.devices.empty()) bindable -= allocation.use;
  }
};

}  // namespace

std::optional<std::vector<const Allocation*>> select_victims(const Node& node, const VictimRules& rules) {
  Rooms rooms{node.free, node.bindable};
  std::vector<const Allocation*> leaving;
  std::vector<std::pair<double, const Allocation*>> candidates;
  for (const Allocation& allocation : node.allocations) {
    if (rules.is_gone(allocation)) {
      rooms.vacate(allocation);
      continue;
    }
    const std::optional<double> price = rules.price(allocation);
    if (std::ranges::find_first_of(allocation.ports, rules.ports) != allocation.ports.end()) {
      if (!price) return std::nullopt;
      rooms.vacate(allocation);
      leaving.push_back(&allocation);
    } else if (price) {
      candidates.emplace_back(*price, &allocation);
    }
  }
  std::ranges::sort(candidates, {}, [](const auto& each) { return std::pair(each.first, -each.second->run.value()); });

  std::size_t taken = 0;
  while (!rules.suffices(rooms.free, rooms.bindable)) {
    if (taken == candidates.size()) return std::nullopt;
    rooms.vacate(*candidates[taken++].second);
  }
  // The last victim taken is needed. The others are reprieved if they can be, the dearest first.
  for (bool is_last = true; taken-- > 0; is_last = false) {
    const Allocation& allocation = *candidates[taken].second;
    rooms.reoccupy(allocation);
    if (!is_last && rules.suffices(rooms.free, rooms.bindable)) continue;
    rooms.vacate(allocation);
    leaving.push_back(&allocation);
  }
  // The caller keeps the room of the last call of `suffices`, so that call must see the final choice.
  if (!rules.suffices(rooms.free, rooms.bindable)) return std::nullopt;
  return leaving;
}

double eviction_price(const Allocation& allocation, Time now) {
  const double hours =
      std::chrono::duration<double, std::ratio<3600>>(std::max(now - allocation.since, Duration())).count();
  return static_cast<double>(allocation.weight) * (allocation.phase == Phase::nominated ? 0.5 : 1 + std::log1p(hours));
}

}  // namespace inspan::scheduler
