// Amounts as the ledger counts them: GPUs, cores and GB, at one moment or multiplied by hours.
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

struct Hours {
  double requested = 0;
  double granted = 0;
  double used = 0;      // which a burst can take past `granted`
  double measured = 0;  // the part of `granted` for which there are samples
  double unused = 0;    // the part of that which was not used
};

// The ledger stores these doubles in their order, so a new one goes last.
struct Tally {
  ByResource<Hours> of;
  double job_hours = 0;
  double cost = 0;
  double unused_cost = 0;  // the same part of it as is unused of the GPUs
  double energy_kwh = 0;
  double power_measured = 0;  // the granted GPU-hours that `energy_kwh` covers
  double sm_measured = 0;     // the granted GPU-hours for which SM activity is known
  double low_sm = 0;          // the used GPU-hours in which `has_low_sm_activity`
  double low_sm_cost = 0;
};

// What is not named of the total is granted or free.
struct Parts {
  double total = 0;
  double held = 0;       // for guarantees
  double stranded = 0;   // for want of something else on its node
  double unhealthy = 0;  // or otherwise out of service
};

struct Supply {
  ByResource<Parts> of;
  double bill = 0;
};

// For a type that has nothing but doubles.
template <class Sums>
void add_to(Sums& sums, const Sums& more, double factor = 1) {
  using Cells = std::array<double, sizeof(Sums) / sizeof(double)>;
  auto cells = std::bit_cast<Cells>(sums);
  const auto others = std::bit_cast<Cells>(more);
  for (std::size_t at = 0; at < cells.size(); ++at) cells[at] += others[at] * factor;
  sums = std::bit_cast<Sums>(cells);
}

// total + overlap = granted + held + stranded + unhealthy + free, and granted = used + unused + unmeasured.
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
  double overlap = 0;  // shares count by the larger of their memory and their time, so a GPU's can add up to over one
};
INSPAN_FIELDS(Capacity, total, granted, used, unused, unmeasured, held, stranded, unhealthy, free, overlap)

// Of one node. The grants are exact and the parts are sampled, so where the two disagree the parts give way.
Capacity capacity_of(const Parts& parts, const Hours& jobs);

double in_hours(Duration span);
ByResource<double> in_units(MilliGpus gpus, Millicores cpus, Bytes memory);

// The lower bounds or, for what the job names no amount of, the grant.
struct Requested {
  MilliGpus gpus;
  Millicores cpus;
  Bytes memory;
};
Requested requested_of(const Resources& asked, const Grant& grant);

// How one node's capacity is divided at one moment.
struct NodeCapacity {
  ByResource<Parts> parts;
  ByResource<double> granted{};
};

}  // namespace inspan
