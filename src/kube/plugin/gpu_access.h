// What a container needs in order to use its GPUs, however the node's driver and container runtime were installed.
//
// The container gets its device nodes and the driver's libraries from us, which works with any runtime. Where the node
// has NVIDIA's toolkit, as the GPU Operator's CDI spec or as the runtime of our own container, the toolkit is asked as
// well, because it adds the graphics libraries and updates the loader's cache.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "kube/plugin/host_driver.h"
#include "protocol/api/pods.h"

namespace inspan::kube {

// These are where the plugin's container sees the node's folders.
struct NodeFolders {
  std::string kubelet = "/var/lib/kubelet";
  std::string agent;
  std::string host;  // It has the node's root. Without it, all is left to NVIDIA's container runtime.
  std::string cdi = "/var/run/cdi";
};

struct GpuAccess {
  std::map<std::string, std::string> variables;
  std::map<std::string, std::string> mounts;  // The host's path for each path in the container. All are read-only.
  std::vector<DeviceNode> device_nodes;
  std::optional<std::string> cdi_device;
};

// The error says why a container could not use the pod's GPUs.
Result<GpuAccess> gpu_access_for(const NodeFolders& folders, const api::Handover& pod);

// Waits until the node has a driver, and replaces this process with a program that can load the driver's libraries.
// It returns only if that fails.
Error run_with_driver(const std::string& host, const std::vector<std::string>& argv);

}  // namespace inspan::kube
