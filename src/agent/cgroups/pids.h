// Limits on the number of processes, which the kernel counts together with their threads.
#pragma once

#include <cstdint>
#include <optional>

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// Returns the most processes that jobs may have together, by the limits of the kernel and of this process's account. It
// leaves a part for the agent, the supervisors and whoever logs in.
int machine_process_budget();

// Returns the same budget, but also within the limits of this process's cgroups.
int node_process_budget();

// Sets pids.max. It does nothing for a group that lacks the folder.
Result<> limit_processes(const Group& group, int limit);

// The limit under which the kernel has refused a job a new process or thread. `refused_processes` returns nothing if
// none was refused.
enum class RefusedBy : std::uint8_t { job_limit, node_limit };
std::optional<RefusedBy> refused_processes(const Group& job, int job_limit);

// Returns how many processes a job has, if its node is running out of them and the job has more than both the average
// job and `reserved_part` of the node's limit.
std::optional<int> excess_processes(const Group& job, double reserved_part);

}  // namespace inspan::cgroups
