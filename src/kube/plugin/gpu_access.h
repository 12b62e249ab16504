// What a container needs in order to use its GPUs, however the node's driver and container runtime were installed.
//
// The container gets its device nodes and the driver's libraries from the plugin, which works with any runtime. Where
// the node has NVIDIA's toolkit, as the GPU Operator's CDI spec or as the runtime of the plugin's own container, the
// toolkit is asked as well, because it adds the graphics libraries and updates the loader's cache.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "kube/plugin/host_driver.h"
#include "protocol/api/pods.h"

namespace inspan::kube {

// The paths at which the plugin's container sees the node's folders.
struct NodeFolders {
  std::string kubelet = "/var/lib/kubelet";
  std::string agent;
  std::string host;  // The node's root folder. Without it, everything is left to NVIDIA's container runtime.
  std::string cdi = "/var/run/cdi";
};

struct GpuAccess {
  std::map<std::string, std::string> variables;
  std::map<std::string, std::string> mounts;  // The host's path for each path in the container. All are read-only.
  std::vector<DeviceNode> device_nodes;
  std::optional<std::string> cdi_device;
};

// Returns what a pod's container needs. The error says why the container could not use the pod's GPUs.
Result<GpuAccess> gpu_access_for(const NodeFolders& folders, const api::Handover& pod);

// Waits until the node has a driver, and replaces this process with a program that can load the driver's libraries.
// It returns only if that fails.
Error run_with_driver(const std::string& host, const std::vector<std::string>& argv);

}  // namespace inspan::kube
