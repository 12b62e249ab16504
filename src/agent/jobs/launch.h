// Turns the server's assignment into the `attempt::Launch` that a supervisor runs: a command line, an environment and
// limits.
#pragma once

#include "agent/attempt/folder.h"
#include "protocol/api/link.h"

namespace inspan::agent {

// What this agent knows of its node.
struct HostInfo {
  std::string cluster;
  std::string node;
  Hardware hardware;
  // The node's cgroup, of which each job's cgroup is a child.
  cgroups::Group group;
  std::optional<std::string> engine;  // The container engine's socket.
  // The variables and folder that the image sets, if this agent runs in a job's pod.
  std::optional<api::CallerContext> pod_image;
};

// Returns the Launch of an ordinary Kubernetes pod, which has a record and no job. `folder` is the agent's data folder.
Result<attempt::Launch> make_pod_launch(const api::Assignment& assignment, const HostInfo& host,
                                        const std::string& folder);

// Rewrites the assignment for an agent that runs in the pod that was made for the job. There the job is a host job,
// with the image's variables and folder.
api::Assignment as_host_job_in_pod(api::Assignment assignment, const api::CallerContext& image);

// Returns the Launch of a job. Fails if a granted GPU is no longer there, among other causes. `conditions` are those of
// the node's GPUs.
Result<attempt::Launch> make_launch(const api::Assignment& assignment, const HostInfo& host,
                                    const std::string& work_root, std::string blob_folder,
                                    const std::vector<GpuCondition>& conditions);

}  // namespace inspan::agent
