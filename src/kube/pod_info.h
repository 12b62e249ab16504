// Parses what inspan needs to know of a pod, including HAMi's ways of asking for GPUs.
#pragma once

#include "kube/api/values.h"
#include "protocol/api/pods.h"

namespace inspan::kube {

inline constexpr const char* kGpus = "nvidia.com/gpu";
inline constexpr const char* kGpuMemory = "nvidia.com/gpumem";
inline constexpr const char* kGpuPercent = "nvidia.com/gpumem-percentage";
inline constexpr const char* kGpuCores = "nvidia.com/gpucores";

// The annotation that records a pod's grant, and is written with the binding. It has the format of HAMi's annotation.
inline constexpr const char* kDevicesAnnotation = "inspan.io/devices";

struct PodInfo {
  std::string uid;
  std::string name_space;
  std::string name;
  std::string scheduler;
  std::string node;  // The node is empty until the pod is bound.
  // The pod's requests for CPU and memory.
  OtherPods requests;
  bool asks_for_gpus = false;
  // What to ask the server for, if the pod asks for GPUs. It has the pod's devices if the pod is bound and says which
  // it has.
  Result<api::PodRequest> pod_request;
  std::string unschedulable;  // kube-scheduler's reason why the pod cannot be scheduled, if it has given one.
  // A key that is the same for pods which kube-scheduler will likely allow on the same nodes. It is empty if no such
  // key is known.
  std::string equivalence_key;
  bool is_deleting = false;
  std::optional<api::PodExit> ending;  // The ending is set once no container will run again.
};

PodInfo parse_pod(const Json& pod);

bool asks_for_gpus(const Json& container);
std::string annotation_of(const std::vector<api::PodDevice>& devices);

// The limits of a ResourceQuota that Kubernetes does not enforce itself.
struct GpuQuota {
  std::optional<Bytes> memory;
  std::optional<MilliGpus> compute;
};
GpuQuota parse_quota(const Json& quota);

}  // namespace inspan::kube
