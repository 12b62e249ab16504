// Which runs must leave a node for a job to fit: the victims of an eviction, or those that a hold waits for.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/scheduler/placement/node_index.h"

namespace inspan::scheduler {

struct Clearing {
  // The lower, the sooner a tenant is chosen. Absent for one that stays.
  std::function<std::optional<double>(const Tenant&)> price;
  // Tenants that count as gone already.
  std::function<bool(const Tenant&)> is_gone;
  // Given the node's free and firm room without them.
  std::function<bool(const Room& free, const Room& firm)> suffices;
  std::span<const int> ports;
};

// The cheapest that together suffice, and none that the others suffice without.
std::optional<std::vector<const Tenant*>> clear(const Node& node, const Clearing& clearing);

// Work that is lost by evicting a tenant's run: its size, and a little more the longer it has run.
double eviction_price(const Tenant& tenant, Time now);

}  // namespace inspan::scheduler
