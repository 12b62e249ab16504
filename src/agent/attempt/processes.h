// A job's processes as /proc shows them, for what cgroups do not cover.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::attempt {

// A supervisor adopts its job's orphans, so these are all of the job, however they detach.
std::vector<pid_t> descendants(pid_t supervisor);

// Those processes and the group's, each once.
std::vector<pid_t> with_members(const std::vector<pid_t>& processes, const cgroups::Group& group);

// Those that we may read and that have NAME=value in their environment.
std::vector<pid_t> marked_processes(const std::string& mark);

// The UID of the Kubernetes pod whose cgroup it is in, or else nothing.
std::string pod_of(pid_t pid);

std::vector<pid_t> all_processes();

// Empty for one that is gone.
std::string process_name(pid_t pid);
bool ignores_signal(pid_t pid, int signal);
bool catches_signal(pid_t pid, int signal);

// From the group, and from /proc for whatever the group does not account for.
cgroups::Usage measure(const cgroups::Group& group, pid_t supervisor, const std::vector<pid_t>& of_pod = {});

// What a process, with the children that it has waited for, has passed to calls such as write().
struct Writes {
  Bytes bytes;
  std::int64_t calls = 0;
};
Writes writes_of(pid_t pid);

}  // namespace inspan::attempt
