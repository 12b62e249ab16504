#include "agent/shares/charges.h"

#include <algorithm>
#include <optional>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;

// The most seconds of the GPU that a job can be owed. The first limit is for having asked for less than its part,
// and the second for having been kept waiting.
constexpr double kMaxIdleCredit = 0.100;
constexpr double kMaxWaitCredit = 0.500;
constexpr auto kMinIdleGap = 100ms;  // A shorter gap in a job's work does not count as idleness.

constexpr double kMinWeight = 0.01;
constexpr MilliGpus kMinUnreserved{40};  // Shares of memory alone divide this much even where all the time is reserved.

// Returns whether a probe has the occupant alone on the GPU, and so keeps the others waiting.
bool is_in_probe(const Occupant& occupant) {
  return occupant.job->probing && occupant.job->is_alone && occupant.gpu_share->holds();
}

// Returns the fraction of the GPU's time that the occupant would take now, if the driver let it.
double current_demand(const Occupant& occupant, bool has_company) {
  const auto& [job, gpu_share] = occupant;
  if (job->is_time_sliced || !job->reports()) return 1;
  const GpuShare::Estimate estimate = gpu_share->estimate();
  // A rank that waits for its peers launches little, yet its collective occupies the GPU.
  const bool may_spin = job->uses_time_windows() || job->gpu_shares.size() > 1;
  return has_company && !may_spin && !is_in_probe(occupant) ? std::min(estimate.received, estimate.demand)
                                                            : estimate.demand;
}

// Charges the occupants that have work on the GPU. The driver serves processes round robin, which divides the time by
// max-min fairness.
void charge_running(const Occupants& gpu, double seconds) {
  std::vector<std::pair<double, Occupant>> demands;
  for (const Occupant& each : gpu) {
    if (each.gpu_share->contested && (each.gpu_share->holds() || each.gpu_share->is_draining()))
      demands.emplace_back(0, each);
  }
  for (auto& [wanted, occupant] : demands) wanted = current_demand(occupant, demands.size() > 1);
  std::ranges::stable_sort(demands, {}, &std::pair<double, Occupant>::first);
  double left = 1;
  std::size_t remaining = demands.size();
  for (const auto& [wanted, occupant] : demands) {
    const double had = std::min(wanted, left / static_cast<double>(remaining--));
    left -= had;
    occupant.gpu_share->virtual_time += seconds * (is_in_probe(occupant) ? 1 : had) / occupant.gpu_share->weight;
    occupant.gpu_share->balance -= seconds * had;
  }
}

// Limits how far ahead of the others a job that uses time windows can be. Such a job is charged for a collective
// that waits for a rank which is held back. It can do nothing about that, so its debt is kept small.
void forgive_debt(const Occupants& gpu, GpuShare& own) {
  std::optional<double> least;
  for (const Occupant& each : gpu) {
    if (each.gpu_share != &own && each.wants_more())
      least = std::min(each.gpu_share->virtual_time, least.value_or(each.gpu_share->virtual_time));
  }
  if (least) own.virtual_time = std::min(own.virtual_time, *least + kMaxIdleCredit / own.weight);
}

}  // namespace

bool Occupant::wants_more() const {
  return gpu_share->wants() && (!gpu_share->strict || gpu_share->balance > 0) && (job->saturates || job->probing);
}

void assign_weights(const Occupants& gpu) {
  MilliGpus left = kWholeGpu;
  int without = 0;
  for (const auto& [job, gpu_share] : gpu) {
    left -= gpu_share->compute;
    without += gpu_share->compute.value == 0 ? 1 : 0;
  }
  for (const auto& [job, gpu_share] : gpu) {
    const MilliGpus part = gpu_share->compute.value > 0 ? gpu_share->compute : std::max(left, kMinUnreserved) / without;
    gpu_share->weight = std::max(static_cast<double>(part.value) / kWholeGpu.value, kMinWeight);
  }
}

void charge(const Occupants& gpu, double seconds, SteadyTime now) {
  charge_running(gpu, seconds);
  for (const auto& [job, gpu_share] : gpu) {
    if (job->uses_time_windows()) forgive_debt(gpu, *gpu_share);
  }
  double system_virtual_time = 0;  // The virtual time that a running job is known to have been due.
  for (const auto& [job, gpu_share] : gpu) {
    gpu_share->balance = std::min(gpu_share->balance + seconds * gpu_share->weight,
                                  kOverrunSeconds + kMaxIdleCredit * gpu_share->weight);
    if (gpu_share->wants() || gpu_share->is_draining()) gpu_share->active_at = now;
    if (gpu_share->holds() && !job->uses_time_windows())
      system_virtual_time =
          std::max(system_virtual_time, gpu_share->virtual_time - 2 * overrun_of(*job) / gpu_share->weight);
  }
  // No share's virtual time may lag far behind, or an idle job could save up and then take the GPU for long.
  for (const auto& [job, gpu_share] : gpu) {
    const bool is_kept_waiting = job->is_time_sliced && gpu_share->active_at >= now - kMinIdleGap &&
                                 (!gpu_share->strict || gpu_share->balance > 0);
    gpu_share->virtual_time =
        std::max(gpu_share->virtual_time,
                 system_virtual_time - (is_kept_waiting ? kMaxWaitCredit : kMaxIdleCredit) / gpu_share->weight);
  }
}

}  // namespace inspan::shares
