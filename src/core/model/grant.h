// The resources that the scheduler reserves for one attempt, and where they are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// One GPU of a grant, or a share of one.
struct DeviceGrant {
  std::string uuid;
  int index = 0;
  std::string name;
  Bytes memory;
  MilliGpus compute;
  // The fraction of a GPU that this counts as: the larger of its fractions of the GPU's memory and time.
  MilliGpus part = kWholeGpu;
  bool shared = false;  // The job is limited to `memory` and `compute`.
  bool strict = false;  // The limit on time holds even while the GPU is otherwise idle.

  friend bool operator==(const DeviceGrant&, const DeviceGrant&) = default;
};
INSPAN_FIELDS(DeviceGrant, uuid, index, name, memory, compute, part, shared, strict)

// The resources of one attempt. `cpus` and `memory` are reserved. A job may use more: up to the limit or, if there is
// no limit, whatever the node has spare.
struct Grant {
  Millicores cpus;
  std::optional<Millicores> cpu_limit;
  Bytes memory;
  std::optional<Bytes> memory_limit;
  std::vector<DeviceGrant> devices;
  std::vector<std::string> reasons;  // Each way in which the grant differs from the request, and why.
  std::vector<int> ports;            // The ports reserved on the node: the job's own, `master_port` and `peer_port`.
  std::optional<int> master_port;    // Set only for a run's first job.
  std::optional<int> peer_port;      // The port through which the run's other jobs can start processes in this job.
  // The memory that the scheduler counts, if that is more than `memory`. See `usable_memory`.
  std::optional<Bytes> booked_memory;
  std::optional<Microdollars> price;  // The grant's part of its node's hourly price.
  std::optional<int> imex_channel;    // All the jobs of a run have the same channel. See core/control/runs/imex.h.

  MilliGpus gpus() const {
    MilliGpus sum;
    for (const DeviceGrant& device : devices) sum += device.part;
    return sum;
  }
  friend bool operator==(const Grant&, const Grant&) = default;
};
INSPAN_FIELDS(Grant, cpus, cpu_limit, memory, memory_limit, devices, reasons, ports, master_port, peer_port,
              booked_memory, price, imex_channel)

// Ties a guaranteed job to one of its project's cells (HiveD's cell binding). A cell stays bound to hardware for as
// long as any job has a binding in it. Fields of this type are stored under the name `seat`.
struct CellBinding {
  std::int64_t cell = 0;
  int member = 0;  // Which of the cell's nodes the job is on.
  int first = 0;  // The position at which that member is bound on the job's node, in the order of the node's cell tree.
  std::vector<int> gpus;  // For each granted device, which of the member's GPUs it stands for.

  friend bool operator==(const CellBinding&, const CellBinding&) = default;
};
INSPAN_FIELDS(CellBinding, cell, member, first, gpus)

// The scheduler's choice for one job: a node, a grant there and, for a guaranteed job, a cell binding.
struct Placement {
  std::string node;
  Grant grant;
  std::optional<CellBinding> seat;

  friend bool operator==(const Placement&, const Placement&) = default;
};
INSPAN_FIELDS(Placement, node, grant, seat)

}  // namespace inspan
