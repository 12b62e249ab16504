// Finds the largest runs that could start now, by a binary search that offers runs to copies of the scheduler.
#include <algorithm>

#include "core/control/nodes/capacity.h"
#include "core/scheduler/explain/forecast.h"

namespace inspan::control {
namespace {

// Returns, by GPU model and then by a number of GPUs, how many nodes could have that many free. Evictions may free what
// is not free now.
std::map<std::string, std::vector<int>> upper_bounds(const scheduler::Books& books) {
  std::map<std::string, std::vector<int>> bounds;
  for (const auto& [name, id] : books.by_name()) {
    const scheduler::Node& node = books.node(id);
    scheduler::GpuMask whole = node.open() ? node.whole : 0;
    for (const scheduler::Tenant& tenant : node.tenants)
      whole |= node.open() && tenant.preemptible ? tenant.use.gpus() : 0;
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

std::vector<Opening> largest_runs(const scheduler::Scheduler& scheduler, Submission like, Time now) {
  std::vector<Opening> openings;
  for (const auto& entry : upper_bounds(scheduler.books())) {
    Opening opening{entry.first};
    const auto starts = [&](int nodes, int each) {
      like.spec.nodes = nodes;
      like.spec.resources.gpu = GpuRequest{.names = {opening.gpu}, .count = {each, each}};
      scheduler::Scheduler sandbox = scheduler;
      return scheduler::preview(sandbox, scheduler::Request::of(like), now).admitted;
    };
    for (int each = static_cast<int>(entry.second.size()) - 1; each > 0; --each) {
      int most = entry.second[each];
      // A run on fewer nodes would be no larger than the best so far.
      int least = opening.nodes * opening.each / each + 1;
      // The upper bound is most often right, so it is tried first.
      for (int nodes = most; least <= most; nodes = (least + most + 1) / 2) {
        if (!starts(nodes, each)) {
          most = nodes - 1;
          continue;
        }
        opening = {opening.gpu, std::max(opening.on_one_node, each), nodes, each};
        least = nodes + 1;
      }
    }
    if (opening.nodes > 0) openings.push_back(std::move(opening));
  }
  std::ranges::stable_sort(openings, std::greater(), [](const Opening& each) { return each.nodes * each.each; });
  return openings;
}

}  // namespace inspan::control
