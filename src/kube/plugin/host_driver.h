// Finds NVIDIA's driver on the node, from a container that has the node's files mounted in a folder.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::kube {

// GKE installs the driver here, and its own device plugin mounts this folder at /usr/local/nvidia.
inline constexpr const char* kGkeDriverRoot = "/home/kubernetes/bin/nvidia";

// NVIDIA's driver on the node. Every path is as the node has it.
struct HostDriver {
  std::string root;            // The root is empty for a driver that is installed in the node's own /usr.
  std::string library_folder;  // This path is relative to `root`, as in /usr/lib64.
  std::map<std::string, std::string> libraries;  // The file behind each name that programs load, such as libcuda.so.1.
  std::optional<std::string> nvidia_smi;
};

// `host` is the folder in which this process sees the node's root. The error lists the places that were searched.
Result<HostDriver> find_host_driver(const std::string& host);

// Returns whether this process can load NVML by its bare name. In inspan's image, only NVIDIA's container runtime can
// have made that possible.
bool has_injected_driver();

struct DeviceNode {
  std::string container_path;
  std::string host_path;
};

// Returns the device nodes that CUDA opens to use the GPUs that have these files. It fails if the node lacks one.
Result<std::vector<DeviceNode>> device_nodes_for(const std::string& host, const std::string& driver_root,
                                                 std::vector<std::string> gpu_files);

// Follows symbolic links as a process whose root is `root` would. It returns nothing if the file does not exist.
std::optional<std::string> resolve_in_root(const std::string& root, const std::string& path);

}  // namespace inspan::kube
