// Finds the largest runs that could start now, by a binary search that offers runs to copies of the scheduler.
#include <algorithm>

#include "core/control/nodes/capacity.h"
#include "core/scheduler/explain/forecast.h"

namespace inspan::control {
namespace {

// Returns, by GPU model and then by a number of GPUs, how many nodes could have that many free. Evictions may free what
// is not free now.
std::map<std::string, std::vector<int>> upper_bounds(const scheduler::NodeIndex& node_index) {
  std::map<std::string, std::vector<int>> bounds;
  for (const auto& [name, id] : node_index.by_name()) {
    const scheduler::Node& node = node_index.node(id);
    scheduler::GpuMask whole = node.ready() ? node.whole : 0;
    for (const scheduler::Allocation& allocation : node.allocations)
      whole |= node.ready() && allocation.preemptible ? allocation.use.gpus() : 0;
    std::map<std::string, std::size_t> counts;
    scheduler::each_gpu(whole, [&](int position) { ++counts[node.hardware->gpus[position].name]; });
    for (const auto& [model, count] : counts) {
      std::vector<int>& nodes = bounds[model];
      nodes.resize(std::max(nodes.size(), count + 1));
      for (std::size_t each = 1; each <= count; ++each) ++nodes[each];
    }
  }
  return bounds;
}

}  // namespace

std::vector<LargestFit> largest_runs(const scheduler::Scheduler& scheduler, Submission like, Time now) {
  std::vector<LargestFit> all;
  for (const auto& entry : upper_bounds(scheduler.node_index())) {
    LargestFit largest{entry.first};
    const auto starts = [&](int nodes, int each) {
      like.spec.nodes = nodes;
      like.spec.resources.gpu = GpuRequest{.names = {largest.gpu}, .count = {each, each}};
      scheduler::Scheduler sandbox = scheduler;
      return scheduler::preview(sandbox, scheduler::Request::of(like), now).admitted;
    };
    for (int each = static_cast<int>(entry.second.size()) - 1; each > 0; --each) {
      int most = entry.second[each];
      // A run on fewer nodes would be no larger than the best so far.
      int least = largest.nodes * largest.each / each + 1;
      // The upper bound is most often right, so it is tried first.
      for (int nodes = most; least <= most; nodes = (least + most + 1) / 2) {
        if (!starts(nodes, each)) {
          most = nodes - 1;
          continue;
        }
        largest = {largest.gpu, std::max(largest.on_one_node, each), nodes, each};
        least = nodes + 1;
      }
    }
    if (largest.nodes > 0) all.push_back(std::move(largest));
  }
  std::ranges::stable_sort(all, std::greater(), [](const LargestFit& each) { return each.nodes * each.each; });
  return all;
}

}  // namespace inspan::control
