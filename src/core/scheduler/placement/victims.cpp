#include "core/scheduler/placement/victims.h"

#include <algorithm>
#include <cmath>

namespace inspan::scheduler {
namespace {

struct Rooms {
  Room free;
  Room firm;

  void vacate(const Tenant& tenant) {
    free += tenant.use;
    if (tenant.is_firm() && !firm.devices.empty()) firm += tenant.use;
  }

  void reoccupy(const Tenant& tenant) {
    free -= tenant.use;
    if (tenant.is_firm() && !firm.devices.empty()) firm -= tenant.use;
  }
};

}  // namespace

std::optional<std::vector<const Tenant*>> clear(const Node& node, const Clearing& clearing) {
  Rooms rooms{node.free, node.firm};
  std::vector<const Tenant*> leaving;
  std::vector<std::pair<double, const Tenant*>> candidates;
  for (const Tenant& tenant : node.tenants) {
    if (clearing.is_gone(tenant)) {
      rooms.vacate(tenant);
      continue;
    }
    const std::optional<double> price = clearing.price(tenant);
    if (std::ranges::find_first_of(tenant.ports, clearing.ports) != tenant.ports.end()) {
      if (!price) return std::nullopt;
      rooms.vacate(tenant);
      leaving.push_back(&tenant);
    } else if (price) {
      candidates.emplace_back(*price, &tenant);
    }
  }
  std::ranges::sort(candidates, {}, [](const auto& each) { return std::pair(each.first, -each.second->run); });

  std::size_t taken = 0;
  while (!clearing.suffices(rooms.free, rooms.firm)) {
    if (taken == candidates.size()) return std::nullopt;
    rooms.vacate(*candidates[taken++].second);
  }
  // The last victim taken is needed. The others are reprieved if they can be, the dearest first.
  for (bool is_last = true; taken-- > 0; is_last = false) {
    const Tenant& tenant = *candidates[taken].second;
    rooms.reoccupy(tenant);
    if (!is_last && clearing.suffices(rooms.free, rooms.firm)) continue;
    rooms.vacate(tenant);
    leaving.push_back(&tenant);
  }
  // The caller keeps the room of the last call of `suffices`, so that call must see the final choice.
  if (!clearing.suffices(rooms.free, rooms.firm)) return std::nullopt;
  return leaving;
}

double eviction_price(const Tenant& tenant, Time now) {
  const double hours =
      std::chrono::duration<double, std::ratio<3600>>(std::max(now - tenant.since, Duration())).count();
  return static_cast<double>(tenant.weight) * (tenant.phase == Phase::claimed ? 0.5 : 1 + std::log1p(hours));
}

}  // namespace inspan::scheduler
