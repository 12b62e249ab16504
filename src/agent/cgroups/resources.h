// CPU and memory limits in the terms of each cgroup version. These functions do nothing for a group that lacks the
// controller's folder.
#pragma once

#include <optional>

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// These functions return the tightest limit on the group or on an ancestor that this process can see.
std::optional<Millicores> cpu_ceiling(const Group& group);
std::optional<Bytes> memory_ceiling(const Group& group);

// These functions set the limits of a job's group, which must have just been made.
Result<> limit_job_cpu(const Group& group, Millicores reserved, std::optional<Millicores> limit);
Result<> limit_job_memory(const Group& group, Bytes reserved, std::optional<Bytes> limit);

// These functions set the limits of the node's group, which may have other limits already, and running jobs below it.
Result<> limit_node_cpu(const Group& group, std::optional<Millicores> limit);
Result<> limit_node_memory(const Group& group, Bytes offered);

// Updates the node's memory limit, for a job that is about to start. Files that jobs have left in a tmpfs of the node
// stay charged to the node's group. Its limit is raised by as much, or those files would eat into later jobs'
// reservations.
void allow_for_leftovers(const Group& job, Bytes offered);

// Returns what the group is charged for files in memory and for System V segments.
Bytes shared_memory(const Group& group);

}  // namespace inspan::cgroups
