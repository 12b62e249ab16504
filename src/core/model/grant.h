// What the scheduler sets aside for one attempt.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

struct DeviceGrant {
  std::string uuid;
  int index = 0;
  std::string name;
  Bytes memory;
  MilliGpus compute;
  MilliGpus part = kWholeGpu;  // what it counts as: the larger of its parts of the GPU's memory and time
  bool shared = false;         // the job is held to `memory` and `compute`
  bool strict = false;         // even while the GPU is otherwise idle

  friend bool operator==(const DeviceGrant&, const DeviceGrant&) = default;
};
INSPAN_FIELDS(DeviceGrant, uuid, index, name, memory, compute, part, shared, strict)

// `cpus` and `memory` are reserved. A job may use more, up to the limit or, without one, what the node has spare.
struct Grant {
  Millicores cpus;
  std::optional<Millicores> cpu_limit;
  Bytes memory;
  std::optional<Bytes> memory_limit;
  std::vector<DeviceGrant> devices;
  std::vector<std::string> reasons;    // each way in which it differs from the request, and why
  std::vector<int> ports;              // booked on the node: the job's own, and the two below
  std::optional<int> master_port;      // of a run's first job
  std::optional<int> peer_port;        // where the other jobs of its run can start processes in it
  std::optional<Bytes> booked_memory;  // where that is more than `memory`: see usable_memory
  std::optional<Microdollars> price;   // its part of its node's, for an hour
  std::optional<int> imex_channel;     // The same for all the jobs of a run. See core/control/runs/imex.h.

  MilliGpus gpus() const {
    MilliGpus sum;
    for (const DeviceGrant& device : devices) sum += device.part;
    return sum;
  }
  friend bool operator==(const Grant&, const Grant&) = default;
};
INSPAN_FIELDS(Grant, cpus, cpu_limit, memory, memory_limit, devices, reasons, ports, master_port, peer_port,
              booked_memory, price, imex_channel)

// Where a guaranteed job is among its project's cells. A cell is bound to hardware for as long as a job has a seat in
// it.
struct Seat {
  std::int64_t cell = 0;
  int member = 0;         // which of the cell's nodes
  int first = 0;          // where that is bound on the job's node, in the order of its cell tree
  std::vector<int> gpus;  // which of the member's GPUs each granted device stands for

  friend bool operator==(const Seat&, const Seat&) = default;
};
INSPAN_FIELDS(Seat, cell, member, first, gpus)

struct Placement {
  std::string node;
  Grant grant;
  std::optional<Seat> seat;

  friend bool operator==(const Placement&, const Placement&) = default;
};
INSPAN_FIELDS(Placement, node, grant, seat)

}  // namespace inspan
