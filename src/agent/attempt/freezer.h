// Freezes and thaws a job's processes.
//
// Wherever the job has a cgroup v2 group, as it does on a hybrid host too, this uses the cgroup freezer, which a
// process cannot notice or undo. Elsewhere it sends SIGSTOP. The v1 freezer is not used, because a process that it
// holds cannot even be killed.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::attempt {

// A job as the freezer needs it: its cgroup, and ways to list and signal its processes where the cgroup cannot freeze.
struct FreezeTarget {
  cgroups::Group group;
  std::function<std::vector<pid_t>()> processes;
  std::function<void(pid_t, int)> signal;
};

// Freezes or thaws the job. Both calls are safe to repeat, and neither waits for its effect.
void freeze(const FreezeTarget& job);
void thaw(const FreezeTarget& job);

}  // namespace inspan::attempt
