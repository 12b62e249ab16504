#include "core/scheduler/explain/node_faults.h"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/scheduler/placement/fit.h"

namespace inspan::scheduler {

void add_node_faults(const Pool& cluster, const Demand& demand, std::vector<Blocker>& blockers) {
  constexpr int kMaxNamed = 4;
  const bool decides = !blockers.empty() && blockers.front().kind == Obstacle::nodes;
  int named = 0;
  for (const auto& [name, id] : cluster.node_index.by_name()) {
    const Faults& faults = cluster.node_index.node(id).faults;
    if (faults.of_node.empty() && (faults.of_containers.empty() || !demand.needs_engine)) continue;
    const Node& empty = cluster.empty_index.node(id);
    const auto suits = [&](const DemandPart& part) {
      const auto suited = suited_gpus(demand, part, *empty.kind);
      return suited && fit({demand, part}, empty, empty.free, *suited);
    };
    if (std::ranges::none_of(demand.parts, suits)) continue;
    std::string message = faults.of_node.empty() ? why_no_containers(cluster.node_index.node(id))
                                                 : fmt::format("{} is unhealthy: {}", name, faults.of_node);
    if (std::ranges::count(blockers, message, &Blocker::message) > 0) continue;
    blockers.insert(decides ? blockers.begin() + named : blockers.end(), {Obstacle::nodes, std::move(message)});
    if (++named == kMaxNamed) return;
  }
}

std::string why_no_containers(const Node& node) {
  return fmt::format("{} takes no container jobs: {}", node.name, node.faults.of_containers);
}

}  // namespace inspan::scheduler
