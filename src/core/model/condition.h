// What can change about a node's GPUs while its agent runs: their health, and their use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/attempt.h"

namespace inspan {

// Something that keeps a node from running jobs. It passes when the check that found it succeeds again.
struct NodeFault {
  std::string check;  // One of disk, programs, engine, supervisor, script and starts.
  std::string cause;
  bool containers_only = false;  // Host jobs still run.

  friend bool operator==(const NodeFault&, const NodeFault&) = default;
};
INSPAN_FIELDS(NodeFault, check, cause, containers_only)

// A file system that a node's jobs depend on.
struct NodeDisk {
  std::vector<std::string> uses;  // Any of data, work and engine.
  std::string path;
  Bytes total_bytes;
  Bytes free_bytes;
  std::optional<std::int64_t> total_inodes;  // Both are absent where the file system has no fixed number of them.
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

struct GpuFault {
  Time at;  // on the node's clock; it tells one fault from the next
  std::string cause;
  bool lasts = false;  // the GPU still shows it, so it cannot be returned

  friend bool operator==(const GpuFault&, const GpuFault&) = default;
};
INSPAN_FIELDS(GpuFault, at, cause, lasts)

// A process on a GPU that inspan did not start.
struct Outsider {
  int pid = 0;
  std::string name;  // empty where the agent cannot see it, as is the owner
  std::string owner;
  Bytes memory;
  bool graphics = false;  // and no CUDA

  friend bool operator==(const Outsider&, const Outsider&) = default;
};
INSPAN_FIELDS(Outsider, pid, name, owner, memory, graphics)

// Why a GPU takes no new work for the time being. Unlike a fault, it ends no running job and it passes by itself.
struct GpuOutage {
  std::string cause;
  bool routine = false;  // A self-test or a reset is under way, and nothing is known to be wrong.

  friend bool operator==(const GpuOutage&, const GpuOutage&) = default;
};
INSPAN_FIELDS(GpuOutage, cause, routine)

struct GpuCondition {
  std::string uuid;
  std::optional<GpuFault> fault;    // its latest
  std::vector<Outsider> outsiders;  // the largest first
  std::optional<GpuOutage> outage;

  friend bool operator==(const GpuCondition&, const GpuCondition&) = default;
};
INSPAN_FIELDS(GpuCondition, uuid, fault, outsiders, outage)

inline constexpr std::size_t kMostOutsiders = 16;

// Whether they are no more than a desktop, or a monitor with a context of its own.
bool are_slight(const std::vector<Outsider>& outsiders);

// "python (process 4242 of ann) holds 20GB"
std::string to_text(const Outsider& outsider);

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

// The latest figures, for exporters. One that the driver does not give is absent.
struct TenantGauges {
  AttemptKey key;
  std::optional<Bytes> memory;
  std::optional<int> utilization_percent;
  std::optional<Bytes> allocated;  // these three are from a share's ledger
  std::optional<Bytes> unseen;
  std::optional<Duration> since_launch;
  GpuActivity activity;  // As much of the GPU's as can be put down to this job.
};
INSPAN_FIELDS(TenantGauges, key, memory, utilization_percent, allocated, unseen, since_launch, activity)

struct GpuGauges {
  std::string uuid;
  std::optional<Bytes> memory;
  std::optional<int> utilization_percent;
  std::optional<int> memory_busy_percent;
  std::vector<TenantGauges> tenants;
  GpuActivity activity;
  std::optional<int> temperature_celsius;
  std::optional<std::int64_t> energy_millijoules;  // since the driver was loaded
};
INSPAN_FIELDS(GpuGauges, uuid, memory, utilization_percent, memory_busy_percent, tenants, activity, temperature_celsius,
              energy_millijoules)

}  // namespace inspan
