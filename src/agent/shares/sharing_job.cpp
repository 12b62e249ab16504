#include "agent/shares/sharing_job.h"

#include <algorithm>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr auto kStalledAfter = 500us;  // This is two of the library's polls.

// Ranks without collectives only look stuck, and this limit stops them from keeping their GPUs for long that way.
constexpr int kMaxQuiesceRounds = 10;
constexpr auto kQuiesceRetryAfter = 200ms;
constexpr int kMaxPassLaunches = 64;

template <class Test>
bool any_process(const GpuShare& gpu_share, Test test) {
  return std::ranges::any_of(gpu_share.processes, [&](const auto& each) { return test(each.second); });
}

template <class Test>
bool any_contested(const SharingJob& job, Test test) {
  return std::ranges::any_of(job.gpu_shares,
                             [&](const GpuShare& gpu_share) { return gpu_share.contested && test(gpu_share); });
}

void order(ClientId id, Process& process, share::Order order, std::vector<GateCommand>& commands) {
  const bool shuts = order.gate == Gate::shut || order.gate == Gate::pass;
  process.wants = !shuts;
  process.draining = shuts;
  process.gate = shuts ? Gate::shut : order.gate;
  process.backlog = 0;
  order.number = process.request;
  commands.push_back({id, order});
}

}  // namespace

bool GpuShare::wants() const {
  return any_process(*this, [](const Process& each) { return each.wants; });
}

bool GpuShare::holds() const {
  return any_process(*this, [](const Process& each) { return each.gate != Gate::shut; });
}

bool GpuShare::is_draining() const {
  return any_process(*this, [](const Process& each) { return each.draining; });
}

bool GpuShare::has_gate(Gate gate) const {
  return any_process(*this, [&](const Process& each) { return each.gate == gate; });
}

GpuShare::Estimate GpuShare::estimate() const {
  Estimate sum;
  for (const auto& [id, process] : processes) {
    if (!process.wants && !process.draining) continue;
    const LoadEstimator& load = process.load;
    sum.complete &= load.is_measured();
    sum.doubtful |= load.is_doubtful();
    sum.measured_demand += load.is_measured() ? load.demand() : 0;
    sum.demand += load.demand();
    sum.received += load.demand() * load.speed();
  }
  return sum;
}

bool SharingJob::competes() const {
  return any_contested(*this, [](const GpuShare& gpu_share) { return gpu_share.wants(); });
}

bool SharingJob::holds() const {
  return any_contested(*this, [](const GpuShare& gpu_share) { return gpu_share.holds(); });
}

bool SharingJob::is_draining() const {
  return any_contested(*this, [](const GpuShare& gpu_share) { return gpu_share.is_draining(); });
}

bool SharingJob::is_gang() const {
  return std::ranges::count_if(gpu_shares, &GpuShare::contested) > 1;
}

bool SharingJob::reports() const {
  return !any_contested(*this, [](const GpuShare& gpu_share) {
    return any_process(gpu_share, [](const Process& each) { return !each.reports; });
  });
}

void SharingJob::set_gates(Gate gate, bool of_contested_shares, std::vector<GateCommand>& commands) {
  for (std::size_t at = 0; at < gpu_shares.size(); ++at) {
    if (gpu_shares[at].contested != of_contested_shares) continue;
    for (auto& [id, process] : gpu_shares[at].processes) {
      const Gate known = process.reports || gate == Gate::shut || gate == Gate::turn ? gate : Gate::open;
      if (process.wants && process.gate != known)
        order(id, process, {.share = static_cast<std::uint8_t>(at), .gate = known}, commands);
    }
  }
}

// When a time slice ends, one rank may have launched a collective that another has not. That kernel would stay on the
// GPU through the neighbours' time slices. So if one rank's backlog stands still while other ranks have none, those
// ranks may launch as many more kernels as that backlog holds. Ranks that run the same program cannot overtake the
// stuck one that way. If that is too little to reach the collective, each round doubles the distance, which then stays
// less than the distance between two collectives.
void SharingJob::quiesce(SteadyTime now, std::vector<GateCommand>& commands) {
  if (now - quiescing.heard_at >= kQuiesceRetryAfter) quiescing.rounds = 0;
  if (now - quiescing.heard_at < kStalledAfter || quiescing.rounds >= kMaxQuiesceRounds) return;
  int backlog = 0;
  for (const GpuShare& gpu_share : gpu_shares) {
    for (const auto& [id, process] : gpu_share.processes)
      backlog = std::max(backlog, gpu_share.contested && process.draining ? process.backlog : 0);
  }
  if (backlog == 0) return;
  const int passed = backlog == quiescing.backlog ? quiescing.passed : 0;
  const auto launches = static_cast<std::uint16_t>(std::min(std::max(backlog, passed), kMaxPassLaunches));
  const std::size_t before = commands.size();
  for (std::size_t at = 0; at < gpu_shares.size(); ++at) {
    for (auto& [id, process] : gpu_shares[at].processes) {
      if (gpu_shares[at].contested && process.wants && !process.draining && process.reports)
        order(id, process, {.share = static_cast<std::uint8_t>(at), .gate = Gate::pass, .launches = launches},
              commands);
    }
  }
  if (commands.size() > before) quiescing = {now, quiescing.rounds + 1, backlog, passed + launches};
}

}  // namespace inspan::shares
