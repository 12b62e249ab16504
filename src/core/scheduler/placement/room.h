// The scheduler's amounts: what a job takes of one node (`Use`), what is left there (`Room`), and sums over nodes
// (`Load`).
#pragma once

#include <bit>
#include <cstdint>

#include <boost/container/small_vector.hpp>

#include "core/model/hardware.h"

namespace inspan::scheduler {

// A set of a node's GPUs, with a bit for each by its position in Hardware::gpus.
using GpuMask = std::uint64_t;

constexpr GpuMask bit(int position) {
  return GpuMask{1} << position;
}

template <class Visit>
void each_gpu(GpuMask gpus, Visit visit) {
  for (; gpus != 0; gpus &= gpus - 1) visit(std::countr_zero(gpus));
}

// Amounts summed over any number of nodes, as quotas and fair share count them.
struct Load {
  MilliGpus gpus;
  Millicores cpus;
  Bytes memory;
  std::int64_t runs = 0;
  Microdollars cost;  // The cost for an hour.

  Load& operator+=(const Load& other);
  Load& operator-=(const Load& other);
  bool within(const Load& room) const;

  // Returns the dominant resource, in thousandths of a GPU. Work that takes more than 16 cores or 128GB for each GPU
  // counts by those.
  std::int64_t weight() const;
};

struct DeviceUse {
  int position = 0;
  Bytes memory;
  MilliGpus compute;
  MilliGpus part;  // The larger of the parts of the GPU's memory and time, as in DeviceGrant.
};

// What one job takes of one node, GPU by GPU.
struct Use {
  Millicores cpus;
  Bytes memory;
  boost::container::small_vector<DeviceUse, 2> devices;
  Microdollars cost;

  GpuMask gpus() const;
  Load load() const;
};

struct DeviceRoom {
  Bytes memory;
  MilliGpus compute;
};

// What is left of one node, GPU by GPU. An amount is negative where more is allocated than there is, as on a node that
// came back smaller.
struct Room {
  Millicores cpus;
  Bytes memory;
  boost::container::small_vector<DeviceRoom, 8> devices;

  static Room of(const Hardware& hardware);

  Room& operator+=(const Use& use);
  Room& operator-=(const Use& use);
  void keep_within(const Room& other);
  bool can_fit(const Use& use) const;

  // Returns the GPUs that nobody has any part of. Every share has some memory, so none is missed.
  GpuMask whole_gpus(const Hardware& hardware) const;
};

// Returns the ratio, from 0 to 1000. A part that was rounded down to a whole byte still counts in full.
inline int thousandths(Bytes part, Bytes whole) {
  if (part.value <= 0) return 0;
  return part >= whole ? 1000 : static_cast<int>((part.value + 1) * 1000 / whole.value);
}

}  // namespace inspan::scheduler
