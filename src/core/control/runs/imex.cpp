#include "core/control/runs/imex.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace inspan::control {

void allocate_imex_channel(const State& state, Run& run) {
  std::optional<int> count;
  for (const Attempt& job : run.jobs) {
    const std::optional<int>& own = state.nodes.at(job.node).record.hardware.imex_channels;
    if (own && !job.grant.devices.empty()) count = std::min(*own, count.value_or(*own));
  }
  // Channel 0 is left to programs outside inspan.
  constexpr int kMaxChannels = 1 << 16;
  const int usable = std::min(count.value_or(0), kMaxChannels) - 1;
  if (usable < 1) return;
  std::vector<int> holders(usable);
  for (const auto& [name, node] : state.nodes) {
    if (!node.record.hardware.imex_channels) continue;
    for (const AttemptKey& key : node.attempts) {
      const std::optional<int>& channel = state.runs.at(key.run).jobs.at(key.job).grant.imex_channel;
      if (channel >= 1 && channel <= usable) ++holders[*channel - 1];
    }
  }
  // The search starts at the run's id, so that a channel which has just been given up rests for a while.
  int best = static_cast<int>(run.id().value() % usable);
  for (int step = 0, next = best; step < usable && holders[best] > 0; ++step, next = (next + 1) % usable) {
    if (holders[next] < holders[best]) best = next;
  }
  for (Attempt& job : run.jobs) job.grant.imex_channel = best + 1;
}

}  // namespace inspan::control
