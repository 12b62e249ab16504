// The cgroups that hold a node's jobs to their grants, on cgroup v2 and on v1 (hybrid) hosts.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/result.h"
#include "core/model/hardware.h"

namespace inspan::cgroups {

// A cgroup, as its folder in each hierarchy in use. A folder is empty where that controller is not available, and all
// are empty for an agent with no cgroup rights. The group is stored with each attempt, so that a later agent finds it.
struct Group {
  std::string unified;  // The folder in the v2 hierarchy, on a host that has only v2.
  std::string cpu;      // This folder and the next three are in v1 hierarchies.
  std::string cpuacct;
  std::string memory;
  std::string devices;
  // The v2 folder on a hybrid host. It has no controller, but takes the eBPF programs that filter packets.
  std::string hybrid;
  std::string pids;  // This folder is in a v1 hierarchy too.

  const std::string& v2_folder() const { return unified.empty() ? hybrid : unified; }
};
INSPAN_FIELDS(Group, unified, cpu, cpuacct, memory, devices, hybrid, pids)

struct Capacity {
  Millicores cpus;
  Bytes memory;
};

// Returns what this process may use: the machine's CPUs and memory, within its CPU affinity and the limits of its
// cgroups.
Capacity own_capacity();

// The parent cgroup of a node's jobs, and which limits can be enforced in it.
struct NodeGroup {
  Group group;
  Enforcement enforcement;
};

// Makes, or finds again, the parent cgroup of all jobs of one agent, and limits their sum to what the node offers. A
// limit that cannot be set up is reported as not enforced.
NodeGroup prepare_node(const std::string& name, const Capacity& offered);

// Returns the group with this name below `parent`, without creating it.
Group child(const Group& parent, const std::string& name);

// The character devices that have this major and a minor below `count`.
struct DeviceRange {
  int major = 0;
  int count = 0;
};
INSPAN_FIELDS(DeviceRange, major, count)

// The limits of one job's group.
struct Limits {
  Millicores reserved_cpu;
  std::optional<Millicores> cpu_limit;
  Bytes reserved_memory;
  std::optional<Bytes> memory_limit;
  std::vector<int> granted_gpu_minors;
  std::vector<int> other_gpu_minors;      // The minor numbers of the node's remaining GPUs.
  std::vector<DeviceFile> granted_files;  // The further device files of the granted GPUs. See `Gpu::files`.
  std::vector<DeviceFile> other_files;
  std::vector<DeviceRange> other_ranges;  // The job can open only the `granted_files` among these.
  std::optional<int> process_limit;       // This limit counts threads too.
};
INSPAN_FIELDS(Limits, reserved_cpu, cpu_limit, reserved_memory, memory_limit, granted_gpu_minors, other_gpu_minors,
              granted_files, other_files, other_ranges, process_limit)

// Creates a job's group, and applies the limits that `enforcement` names. A job must not start if this fails. An empty
// group that an earlier try has left is replaced.
Result<> create(const Group& group, const Enforcement& enforcement, const Limits& limits);

// Completes a group that a container engine has made and given its hard limits. It sets the CPU weight as `create`
// would, and denies the group the other GPUs.
Result<> adopt(const Group& group, const Enforcement& enforcement, const Limits& limits);

// Returns the group's path as a container engine names it. On v1 the engine has one path for all hierarchies, so this
// is the memory controller's.
std::optional<std::string> engine_path(const Group& group);

// Forks, with the child inside the group by the time that the call returns 0 there. The calling process must have only
// one thread.
Result<pid_t> fork_into(const Group& group);

// What a group has used. A figure that the group does not account for is absent.
struct Usage {
  std::optional<std::chrono::microseconds> cpu_time;
  std::optional<Bytes> working_set;   // Anonymous and shared memory, without the page cache.
  std::optional<Bytes> page_cache;    // The page cache, without shared memory.
  std::optional<Bytes> peak_charged;  // The kernel's high-water mark, which includes the page cache.
  int oom_kills = 0;
};
Usage usage(const Group& group);

// Returns the group's processes, with those of any cgroup that the job has made below it.
std::vector<pid_t> members(const Group& group);

// Sends SIGKILL to every member and does not wait.
void kill_members(const Group& group);

// Removes the group, any cgroup below it, and what a container engine has made at its `engine_path` in other
// hierarchies. Fails while the group has members. A group that is already gone is no failure.
Result<> remove(const Group& group);

}  // namespace inspan::cgroups
