// Victim selection: which runs must leave a node for a job to fit. They are either evicted, or awaited by a
// reservation.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct VictimRules {
  // Returns the price of an allocation, or nothing for one that must stay. The cheapest are chosen first.
  std::function<std::optional<double>(const Allocation&)> price;
  // Returns whether an allocation counts as gone already.
  std::function<bool(const Allocation&)> is_gone;
  // Returns whether the job fits, given the node's free and bindable room without the victims.
  std::function<bool(const Room& free, const Room& bindable)> suffices;
  // Any allocation that has one of these ports must leave.
  std::span<const int> ports;
};

// Returns the cheapest allocations that together make enough room, less any that can be spared. It fails if all
// together are too few.
std::optional<std::vector<const Allocation*>> select_victims(const Node& node, const VictimRules& rules);

// Returns the work that is lost by evicting an allocation's run: its size, and a little more the longer it has run.
double eviction_price(const Allocation& allocation, Time now);

}  // namespace inspan::scheduler
