// Amounts as usage accounting counts them: GPUs, cores and GB, either at one moment or multiplied by hours.
#pragma once

#include <array>
#include <bit>
#include <cstddef>

#include "core/model/grant.h"
#include "core/model/spec.h"

namespace inspan {

template <class T>
using ByResource = std::array<T, 3>;
inline constexpr std::size_t kGpus = 0;
inline constexpr std::size_t kCpus = 1;
inline constexpr std::size_t kMemory = 2;

// A GPU that is less busy than this is called idle.
inline constexpr int kIdlePercent = 5;

// The usage of one resource by jobs, in GPU-hours, core-hours or GB-hours.
struct ResourceHours {
  double requested = 0;
  double granted = 0;
  double used = 0;      // A burst can take this past `granted`.
  double measured = 0;  // The part of `granted` for which there are samples.
  double unused = 0;    // The part of `measured` that was not used.
};

// The summed usage and cost of some jobs. The ledger stores these doubles in their order, so a new one goes last.
struct UsageTotals {
  ByResource<ResourceHours> of;
  double job_hours = 0;
  double cost = 0;
  double unused_cost = 0;  // The same fraction of `cost` as is unused of the GPUs.
  double energy_kwh = 0;
  double power_measured = 0;  // The granted GPU-hours that `energy_kwh` covers.
  double sm_measured = 0;     // The granted GPU-hours for which SM activity is known.
  double low_sm = 0;          // The used GPU-hours for which `has_low_sm_activity` holds.
  double low_sm_cost = 0;
};

// How the capacity of one resource is divided. The part of the total that no field names is granted or free.
struct CapacityParts {
  double total = 0;
  double held = 0;       // Held back for guarantees.
  double stranded = 0;   // Unusable because the node lacks some other resource.
  double unhealthy = 0;  // Unhealthy, or otherwise out of service.
};

// The summed capacity of some nodes, and what it cost.
struct CapacityTotals {
  ByResource<CapacityParts> of;
  double bill = 0;
};

// Adds `more` times `factor` to `sums`, field by field. The type must consist of nothing but doubles.
template <class Sums>
void add_to(Sums& sums, const Sums& more, double factor = 1) {
  using Cells = std::array<double, sizeof(Sums) / sizeof(double)>;
  auto cells = std::bit_cast<Cells>(sums);
  const auto others = std::bit_cast<Cells>(more);
  for (std::size_t at = 0; at < cells.size(); ++at) cells[at] += others[at] * factor;
  sums = std::bit_cast<Sums>(cells);
}

// The breakdown of one resource's capacity that users see, in which:
//   total + overlap = granted + held + stranded + unhealthy + free
//   granted = used + unused + unmeasured
struct Capacity {
  double total = 0;
  double granted = 0;
  double used = 0;
  double unused = 0;
  double unmeasured = 0;
  double held = 0;
  double stranded = 0;
  double unhealthy = 0;
  double free = 0;
  // A share counts by the larger of its memory and its time, so one GPU's shares can add up to more than one GPU.
  double overlap = 0;
};
INSPAN_FIELDS(Capacity, total, granted, used, unused, unmeasured, held, stranded, unhealthy, free, overlap)

// Returns the breakdown for one node. The grants are exact and the parts are sampled, so where the two disagree the
// parts give way.
Capacity capacity_of(const CapacityParts& parts, const ResourceHours& jobs);

double in_hours(Duration span);
ByResource<double> in_units(MilliGpus gpus, Millicores cpus, Bytes memory);

// What a job requested: the lower bounds of its ranges or, for a resource that it names no amount of, its grant.
struct Requested {
  MilliGpus gpus;
  Millicores cpus;
  Bytes memory;
};
Requested requested_of(const Resources& asked, const Grant& grant);

// How one node's capacity is divided at one moment.
struct NodeCapacity {
  ByResource<CapacityParts> parts;
  ByResource<double> granted{};
};

}  // namespace inspan
