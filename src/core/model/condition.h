// What can change about a node and its GPUs while its agent runs: their health and their use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/attempt.h"

namespace inspan {

// A problem that keeps a node from running jobs. The fault clears when the check that found it succeeds again.
struct NodeFault {
  std::string check;  // The check's name: disk, programs, engine, supervisor, script or starts.
  std::string cause;
  bool containers_only = false;  // Host jobs still run.

  friend bool operator==(const NodeFault&, const NodeFault&) = default;
};
INSPAN_FIELDS(NodeFault, check, cause, containers_only)

// A file system that a node's jobs depend on.
struct NodeDisk {
  std::vector<std::string> uses;  // What the disk is used for: any of data, work and engine.
  std::string path;
  Bytes total_bytes;
  Bytes free_bytes;
  // Both inode counts are absent if the file system has no fixed number of inodes.
  std::optional<std::int64_t> total_inodes;
  std::optional<std::int64_t> free_inodes;

  friend bool operator==(const NodeDisk&, const NodeDisk&) = default;
};
INSPAN_FIELDS(NodeDisk, uses, path, total_bytes, free_bytes, total_inodes, free_inodes)

// What an agent's checks of its own node have found.
struct NodeHealth {
  std::vector<NodeFault> faults;
  std::vector<NodeDisk> disks;

  friend bool operator==(const NodeHealth&, const NodeHealth&) = default;
};
INSPAN_FIELDS(NodeHealth, faults, disks)

// A GPU error that ends the GPU's jobs, and takes the GPU out of service until an administrator resumes or resets it.
struct GpuFault {
  Time at;  // The time on the node's clock, which tells one fault from the next.
  std::string cause;
  bool lasts = false;  // The GPU still shows the fault, so it cannot be returned to service.

  friend bool operator==(const GpuFault&, const GpuFault&) = default;
};
INSPAN_FIELDS(GpuFault, at, cause, lasts)

// A process on a GPU that inspan did not start.
struct ForeignProcess {
  int pid = 0;
  std::string name;  // The name and the owner are empty if the agent cannot see the process.
  std::string owner;
  Bytes memory;
  bool graphics = false;  // The process uses the GPU for graphics only, and not for CUDA.

  friend bool operator==(const ForeignProcess&, const ForeignProcess&) = default;
};
INSPAN_FIELDS(ForeignProcess, pid, name, owner, memory, graphics)

// Why a GPU takes no new work for the time being. Unlike a fault, an outage ends no running job and clears by itself.
struct GpuOutage {
  std::string cause;
  bool routine = false;  // A self-test or a reset is under way, and nothing is known to be wrong.

  friend bool operator==(const GpuOutage&, const GpuOutage&) = default;
};
INSPAN_FIELDS(GpuOutage, cause, routine)

struct GpuCondition {
  std::string uuid;
  std::optional<GpuFault> fault;          // The GPU's latest fault.
  std::vector<ForeignProcess> outsiders;  // The foreign processes, the largest first.
  std::optional<GpuOutage> outage;

  friend bool operator==(const GpuCondition&, const GpuCondition&) = default;
};
INSPAN_FIELDS(GpuCondition, uuid, fault, outsiders, outage)

inline constexpr std::size_t kMaxForeignProcesses = 16;

// Returns whether the processes hold no more memory than a desktop would, or a monitoring tool with a context of its
// own.
bool are_negligible(const std::vector<ForeignProcess>& outsiders);

// Returns text such as "python (process 4242 of ann) holds 20GB".
std::string to_text(const ForeignProcess& outsider);

// What holds a GPU's clocks down, if anything does.
enum class Throttle : std::uint8_t { none, power, thermal, hardware };
INSPAN_VALUES(Throttle, none, power, thermal, hardware)

// How hard a GPU works while it is busy. A figure that the card does not give is absent.
struct GpuActivity {
  std::optional<int> sm_percent;
  std::optional<int> tensor_percent;
  std::optional<int> memory_bandwidth_percent;
  std::optional<std::int64_t> power_milliwatts;
  std::optional<Throttle> throttle;
};
INSPAN_FIELDS(GpuActivity, sm_percent, tensor_percent, memory_bandwidth_percent, power_milliwatts, throttle)

// One attempt's latest figures on one GPU, for metrics exporters. A figure that the driver does not give is absent.
struct AttemptGauges {
  AttemptKey key;
  std::optional<Bytes> memory;
  std::optional<int> utilization_percent;
  std::optional<Bytes> allocated;  // `allocated`, `unseen` and `since_launch` come from a share's memory account.
  std::optional<Bytes> unseen;
  std::optional<Duration> since_launch;
  GpuActivity activity;  // The part of the GPU's activity that can be attributed to this job.
};
INSPAN_FIELDS(AttemptGauges, key, memory, utilization_percent, allocated, unseen, since_launch, activity)

// One GPU's latest figures, for metrics exporters. `tenants` has those of the attempts that use the GPU.
struct GpuGauges {
  std::string uuid;
  std::optional<Bytes> memory;
  std::optional<int> utilization_percent;
  std::optional<int> memory_busy_percent;
  std::vector<AttemptGauges> tenants;
  GpuActivity activity;
  std::optional<int> temperature_celsius;
  std::optional<std::int64_t> energy_millijoules;  // The energy used since the driver was loaded.
};
INSPAN_FIELDS(GpuGauges, uuid, memory, utilization_percent, memory_busy_percent, tenants, activity, temperature_celsius,
              energy_millijoules)

}  // namespace inspan
