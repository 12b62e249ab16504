#include "core/scheduler/placement/gpu_topology.h"

#include <algorithm>
#include <numeric>

namespace inspan::scheduler {
namespace {

void add_block(GpuTopology& topology, int first, int level) {
  const std::size_t own = topology.blocks.size();
  GpuBlock block{.first = first, .level = level};
  for (int at = first; at < first + topology.sizes[level]; ++at) block.gpus |= bit(topology.order[at]);
  topology.blocks.push_back(block);
  for (int below = level - 1; below >= 0; --below) {
    for (int left = topology.parts[level][below]; left > 0; --left, first += topology.sizes[below]) {
      add_block(topology, first, below);
    }
  }
  topology.blocks[own].end = static_cast<int>(topology.blocks.size());
}

void add_levels_up_to(GpuTopology& topology, int size) {
  while (topology.sizes.back() < size) {
    int left = std::min(topology.sizes.back() * 2, size);
    CellCounts& parts = topology.parts.emplace_back();
    topology.sizes.push_back(left);
    for (int below = topology.top() - 1; below >= 0; --below) {
      parts.at(below) = left / topology.sizes[below];
      left %= topology.sizes[below];
    }
  }
}

}  // namespace

std::vector<int> connected_components(const Hardware& hardware, GpuMask gpus, LinkKind worst) {
  std::vector<int> component(hardware.gpus.size());
  std::iota(component.begin(), component.end(), 0);
  each_gpu(gpus, [&](int from) {
    for (const GpuLink& link : hardware.gpus[from].links) {
      const auto to = std::ranges::find(hardware.gpus, link.peer, &Gpu::index) - hardware.gpus.begin();
      if (link.kind > worst || to == std::ssize(component) || (gpus & bit(static_cast<int>(to))) == 0) continue;
      const auto [low, high] = std::minmax({component[from], component[to]});
      std::ranges::replace(component, high, low);
    }
  });
  return component;
}

GpuTopology GpuTopology::of(const Hardware& hardware, GpuMask gpus) {
  GpuTopology topology;
  if (gpus == 0) return topology;
  each_gpu(gpus, [&](int position) { topology.order.push_back(position); });
  topology.sizes = {1};
  topology.parts.emplace_back();
  for (const LinkKind link : {LinkKind::nvlink, LinkKind::pcie_switch, LinkKind::pcie_bridge, LinkKind::numa_node}) {
    const std::vector<int> component = connected_components(hardware, gpus, link);
    const auto size_at = [&](int position) {
      return static_cast<int>(std::ranges::count(component, component[position]));
    };
    const int size = size_at(topology.order.front());
    const bool even = std::ranges::all_of(topology.order, [&](int position) { return size_at(position) == size; });
    if (!even || size == topology.sizes.back()) continue;
    std::ranges::stable_sort(topology.order, {}, [&](int position) { return component[position]; });
    topology.groups.push_back({size, link});
    add_levels_up_to(topology, size);
  }
  add_levels_up_to(topology, std::popcount(gpus));
  add_block(topology, 0, topology.top());
  return topology;
}

std::optional<int> GpuTopology::level_of(int size) const {
  const auto found = std::ranges::find(sizes, size);
  return found == sizes.end() ? std::nullopt : std::optional(static_cast<int>(found - sizes.begin()));
}

LinkKind GpuTopology::link(int a, int b) const {
  for (const Group& group : groups) {
    if (a / group.size == b / group.size) return group.link;
  }
  return LinkKind::system;
}

CellCounts GpuTopology::count_free(GpuMask free, int most) const {
  CellCounts counts{};
  each_free(free, [&](int block) { ++counts[blocks[block].level]; });
  for (int level = top(); level >= 0; --level) {
    const int kept = std::min(counts[level], most / sizes[level]);
    for (int below = 0; below < level; ++below) counts[below] += (counts[level] - kept) * parts[level][below];
    counts[level] = kept;
    most -= kept * sizes[level];
  }
  return counts;
}

}  // namespace inspan::scheduler
