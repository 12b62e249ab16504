// Finds and measures a job's processes through /proc, for what cgroups do not cover.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::attempt {

// Returns the supervisor's descendants. A supervisor is a subreaper and adopts its job's orphans, so these are all of
// the job's processes, however they detach.
std::vector<pid_t> descendants(pid_t supervisor);

// Returns the union of the given processes and the cgroup's members.
std::vector<pid_t> with_cgroup_members(const std::vector<pid_t>& processes, const cgroups::Group& group);

// Returns the processes that have `mark`, a NAME=value, in their environment, among those that the caller may read.
std::vector<pid_t> marked_processes(const std::string& mark);

// Returns the UID of the Kubernetes pod whose cgroup the process is in, or an empty string.
std::string pod_uid_of(pid_t pid);

std::vector<pid_t> all_processes();

// Returns the process's name, or an empty string if the process is gone.
std::string process_name(pid_t pid);

// Returns a job's usage from its cgroup, and from /proc for whatever the cgroup does not account for.
cgroups::Usage measure_usage(const cgroups::Group& group, pid_t supervisor, const std::vector<pid_t>& of_pod = {});

// How much a process, with the children that it has waited for, has passed to calls such as write().
struct WriteCounters {
  Bytes bytes;
  std::int64_t calls = 0;
};
WriteCounters writes_of(pid_t pid);

}  // namespace inspan::attempt
