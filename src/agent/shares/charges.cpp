#include "agent/shares/charges.h"

#include <algorithm>
#include <optional>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;

// The most seconds of the GPU that a tenant can be owed. The first limit is for having asked for less than its part,
// and the second for having been kept waiting.
constexpr double kMostSaved = 0.100;
constexpr double kMostOwed = 0.500;
constexpr auto kPauseLasts = 100ms;  // A shorter gap in a tenant's work does not count as idleness.

constexpr double kLeastWeight = 0.01;
constexpr MilliGpus kLeastLeft{40};  // Shares of memory alone divide this much even where all the time is reserved.

// Returns whether a probe has the occupant alone on the GPU, and so keeps the others waiting.
bool is_in_probe(const Occupant& occupant) {
  return occupant.tenant->probing && occupant.tenant->is_alone && occupant.seat->holds();
}

// Returns the fraction of the GPU's time that the occupant would take now, if the driver let it.
double claim_of(const Occupant& occupant, bool has_company) {
  const auto& [tenant, seat] = occupant;
  if (tenant->takes_turns || !tenant->reports()) return 1;
  const Seat::Estimate estimate = seat->estimate();
  // A rank that waits for its peers launches little, yet its collective occupies the GPU.
  const bool may_spin = tenant->follows_clock() || tenant->seats.size() > 1;
  return has_company && !may_spin && !is_in_probe(occupant) ? std::min(estimate.received, estimate.demand)
                                                            : estimate.demand;
}

// Charges the occupants that have work on the GPU. The driver serves processes round robin, which divides the time by
// max-min fairness.
void charge_those_on(const Occupants& gpu, double seconds) {
  std::vector<std::pair<double, Occupant>> claims;
  for (const Occupant& each : gpu) {
    if (each.seat->contested && (each.seat->holds() || each.seat->is_draining())) claims.emplace_back(0, each);
  }
  for (auto& [claim, occupant] : claims) claim = claim_of(occupant, claims.size() > 1);
  std::ranges::stable_sort(claims, {}, &std::pair<double, Occupant>::first);
  double left = 1;
  std::size_t remaining = claims.size();
  for (const auto& [claim, occupant] : claims) {
    const double had = std::min(claim, left / static_cast<double>(remaining--));
    left -= had;
    occupant.seat->progress += seconds * (is_in_probe(occupant) ? 1 : had) / occupant.seat->weight;
    occupant.seat->balance -= seconds * had;
  }
}

// Limits how far ahead of the others a tenant that uses time windows can be. Such a tenant is charged for a collective
// that waits for a rank which is held back. It can do nothing about that, so its debt is kept small.
void forgive_debt(const Occupants& gpu, Seat& own) {
  std::optional<double> least;
  for (const Occupant& each : gpu) {
    if (each.seat != &own && each.wants_more())
      least = std::min(each.seat->progress, least.value_or(each.seat->progress));
  }
  if (least) own.progress = std::min(own.progress, *least + kMostSaved / own.weight);
}

}  // namespace

bool Occupant::wants_more() const {
  return seat->wants() && (!seat->strict || seat->balance > 0) && (tenant->saturates || tenant->probing);
}

void weigh(const Occupants& gpu) {
  MilliGpus left = kWholeGpu;
  int without = 0;
  for (const auto& [tenant, seat] : gpu) {
    left -= seat->compute;
    without += seat->compute.value == 0 ? 1 : 0;
  }
  for (const auto& [tenant, seat] : gpu) {
    const MilliGpus part = seat->compute.value > 0 ? seat->compute : std::max(left, kLeastLeft) / without;
    seat->weight = std::max(static_cast<double>(part.value) / kWholeGpu.value, kLeastWeight);
  }
}

void charge(const Occupants& gpu, double seconds, Moment now) {
  charge_those_on(gpu, seconds);
  for (const auto& [tenant, seat] : gpu) {
    if (tenant->follows_clock()) forgive_debt(gpu, *seat);
  }
  double pace = 0;  // The virtual time that a running tenant is known to have been due.
  for (const auto& [tenant, seat] : gpu) {
    seat->balance = std::min(seat->balance + seconds * seat->weight, kLead + kMostSaved * seat->weight);
    if (seat->wants() || seat->is_draining()) seat->active_at = now;
    if (seat->holds() && !tenant->follows_clock())
      pace = std::max(pace, seat->progress - 2 * lead_of(*tenant) / seat->weight);
  }
  // No share's virtual time may lag far behind, or an idle tenant could save up and then take the GPU for long.
  for (const auto& [tenant, seat] : gpu) {
    const bool is_kept_waiting =
        tenant->takes_turns && seat->active_at >= now - kPauseLasts && (!seat->strict || seat->balance > 0);
    seat->progress = std::max(seat->progress, pace - (is_kept_waiting ? kMostOwed : kMostSaved) / seat->weight);
  }
}

}  // namespace inspan::shares
