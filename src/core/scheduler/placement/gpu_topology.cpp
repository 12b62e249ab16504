#include "core/scheduler/placement/gpu_topology.h"

#include <algorithm>
#include <numeric>

namespace inspan::scheduler {
namespace {

void add_block(Ladder& ladder, int first, int level) {
  const std::size_t own = ladder.blocks.size();
  Block block{.first = first, .level = level};
  for (int at = first; at < first + ladder.sizes[level]; ++at) block.gpus |= bit(ladder.order[at]);
  ladder.blocks.push_back(block);
  for (int below = level - 1; below >= 0; --below) {
    for (int left = ladder.parts[level][below]; left > 0; --left, first += ladder.sizes[below]) {
      add_block(ladder, first, below);
    }
  }
  ladder.blocks[own].end = static_cast<int>(ladder.blocks.size());
}

void add_levels_up_to(Ladder& ladder, int size) {
  while (ladder.sizes.back() < size) {
    int left = std::min(ladder.sizes.back() * 2, size);
    Counts& parts = ladder.parts.emplace_back();
    ladder.sizes.push_back(left);
    for (int below = ladder.top() - 1; below >= 0; --below) {
      parts.at(below) = left / ladder.sizes[below];
      left %= ladder.sizes[below];
    }
  }
}

}  // namespace

std::vector<int> islands(const Hardware& hardware, GpuMask gpus, LinkKind worst) {
  std::vector<int> island(hardware.gpus.size());
  std::iota(island.begin(), island.end(), 0);
  each_gpu(gpus, [&](int from) {
    for (const GpuLink& link : hardware.gpus[from].links) {
      const auto to = std::ranges::find(hardware.gpus, link.peer, &Gpu::index) - hardware.gpus.begin();
      if (link.kind > worst || to == std::ssize(island) || (gpus & bit(static_cast<int>(to))) == 0) continue;
      const auto [low, high] = std::minmax({island[from], island[to]});
      std::ranges::replace(island, high, low);
    }
  });
  return island;
}

Ladder Ladder::of(const Hardware& hardware, GpuMask gpus) {
  Ladder ladder;
  if (gpus == 0) return ladder;
  each_gpu(gpus, [&](int position) { ladder.order.push_back(position); });
  ladder.sizes = {1};
  ladder.parts.emplace_back();
  for (const LinkKind link : {LinkKind::nvlink, LinkKind::pcie_switch, LinkKind::pcie_bridge, LinkKind::numa_node}) {
    const std::vector<int> island = islands(hardware, gpus, link);
    const auto size_at = [&](int position) { return static_cast<int>(std::ranges::count(island, island[position])); };
    const int size = size_at(ladder.order.front());
    const bool even = std::ranges::all_of(ladder.order, [&](int position) { return size_at(position) == size; });
    if (!even || size == ladder.sizes.back()) continue;
    std::ranges::stable_sort(ladder.order, {}, [&](int position) { return island[position]; });
    ladder.groups.push_back({size, link});
    add_levels_up_to(ladder, size);
  }
  add_levels_up_to(ladder, std::popcount(gpus));
  add_block(ladder, 0, ladder.top());
  return ladder;
}

std::optional<int> Ladder::level_of(int size) const {
  const auto found = std::ranges::find(sizes, size);
  return found == sizes.end() ? std::nullopt : std::optional(static_cast<int>(found - sizes.begin()));
}

LinkKind Ladder::link(int a, int b) const {
  for (const Group& group : groups) {
    if (a / group.size == b / group.size) return group.link;
  }
  return LinkKind::system;
}

Counts Ladder::count_free(GpuMask free, int most) const {
  Counts counts{};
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
