// An attempt on this node, as its agent knows it.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::agent {

// The agent's view of one attempt. `Supervisors` owns each of these until the server orders the attempt forgotten.
struct LocalAttempt {
  AttemptKey key;
  attempt::Folder folder;
  attempt::Record record;
  // The supervisor's process id, or 0 while none is known.
  int supervisor = 0;
  cgroups::Group group;  // The job's cgroup, once the job has started.
  Progress progress;     // The progress has an exit status (`ending`) once the supervisor is gone.
  // The processes of an ordinary pod, which has no supervisor.
  std::vector<int> pod_processes;
  std::optional<attempt::FailureCause> failure_cause;

  const DeviceGrant* grant_on(const std::string& gpu_uuid) const {
    const auto found = std::ranges::find(record.devices, gpu_uuid, &DeviceGrant::uuid);
    return found == record.devices.end() ? nullptr : &*found;
  }
};

}  // namespace inspan::agent
