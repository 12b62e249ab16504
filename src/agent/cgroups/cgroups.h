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

// One cgroup: its folder in each hierarchy in use. A folder is empty where that control is not available, and all are
// empty for an agent with no cgroup rights. It is stored with each attempt, so that a later agent finds it.
struct Group {
  std::string unified;  // v2
  std::string cpu;      // v1, as are the rest
  std::string cpuacct;
  std::string memory;
  std::string devices;
  std::string hybrid;  // v2 beside v1: it has no controller, but takes the programs that filter packets
  std::string pids;    // v1

  const std::string& v2_folder() const { return unified.empty() ? hybrid : unified; }
};
INSPAN_FIELDS(Group, unified, cpu, cpuacct, memory, devices, hybrid, pids)

struct Capacity {
  Millicores cpus;
  Bytes memory;
};

// What this process may use: the machine, less its CPU affinity and the limits of the cgroups it is in.
Capacity own_capacity();

struct NodeGroup {
  Group group;
  Enforcement enforcement;
};

// Makes, or finds again, the parent of all jobs of one agent, and limits their sum to what the node offers. What cannot
// be set up is reported as not enforced.
NodeGroup prepare_node(const std::string& name, const Capacity& offered);

// Names a group below `parent` without creating it.
Group child(const Group& parent, const std::string& name);

// The character devices that have this major and a minor below `count`.
struct DeviceRange {
  int major = 0;
  int count = 0;
};
INSPAN_FIELDS(DeviceRange, major, count)

struct Limits {
  Millicores reserved_cpu;
  std::optional<Millicores> cpu_limit;
  Bytes reserved_memory;
  std::optional<Bytes> memory_limit;
  std::vector<int> granted_gpu_minors;
  std::vector<int> other_gpu_minors;      // the node's remaining GPUs
  std::vector<DeviceFile> granted_files;  // see Gpu::files
  std::vector<DeviceFile> other_files;
  std::vector<DeviceRange> other_ranges;  // The job can open only the `granted_files` among these.
  std::optional<int> process_limit;       // It counts threads too.
};
INSPAN_FIELDS(Limits, reserved_cpu, cpu_limit, reserved_memory, memory_limit, granted_gpu_minors, other_gpu_minors,
              granted_files, other_files, other_ranges, process_limit)

// Applies the limits that `enforcement` names. A job must not start if this fails. An empty group left by an earlier
// try is replaced.
Result<> create(const Group& group, const Enforcement& enforcement, const Limits& limits);

// For a group that a container engine has made and given its hard limits: weighs it as `create` would, and keeps it
// from the other GPUs.
Result<> adopt(const Group& group, const Enforcement& enforcement, const Limits& limits);

// The group as a container engine names it. On v1 that is one path for all hierarchies, so it is the memory
// controller's.
std::optional<std::string> engine_path(const Group& group);

// fork() for a process of one thread, with the child inside the group by the time it returns 0 there.
Result<pid_t> fork_into(const Group& group);

// A figure that the group does not account for is absent.
struct Usage {
  std::optional<std::chrono::microseconds> cpu_time;
  std::optional<Bytes> working_set;   // anonymous and shared memory, without page cache
  std::optional<Bytes> page_cache;    // without shared memory
  std::optional<Bytes> peak_charged;  // the kernel's high-water mark, page cache included
  int oom_kills = 0;
};
Usage usage(const Group& group);

// Its processes, with those of any cgroup that the job made below it.
std::vector<pid_t> members(const Group& group);

// Sends SIGKILL to every member and does not wait.
void kill_members(const Group& group);

// Removes it, any cgroup below it, and what an engine made at its `engine_path` in other hierarchies. Fails while it
// has members; one that is already gone is no failure.
Result<> remove(const Group& group);

}  // namespace inspan::cgroups
