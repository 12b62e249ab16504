// Turns an assignment into what a supervisor runs: a command line, an environment and limits.
#pragma once

#include "agent/attempt/folder.h"
#include "protocol/api/link.h"

namespace inspan::agent {

// What this agent knows of its node.
struct Host {
  std::string cluster;
  std::string node;
  Hardware hardware;
  cgroups::Group group;
  std::optional<std::string> engine;     // the container engine's socket
  std::optional<api::Caller> pod_image;  // what the image sets, if this agent is in a job's pod
};

// For an ordinary pod. `folder` is the agent's.
Result<attempt::Launch> launch_of_pod(const api::Assignment& assignment, const Host& host, const std::string& folder);

// A job in the pod that was made for it is a host job there, with the image's variables and folder.
api::Assignment inside_pod(api::Assignment assignment, const api::Caller& image);

// Fails if a granted GPU is no longer there. `conditions` are those of the node's GPUs.
Result<attempt::Launch> launch_of(const api::Assignment& assignment, const Host& host, const std::string& work_root,
                                  std::string blob_folder, const std::vector<GpuCondition>& conditions);

}  // namespace inspan::agent
