// What inspan needs to know of a pod, and HAMi's ways of asking for GPUs.
#pragma once

#include "kube/api/values.h"
#include "protocol/api/pods.h"

namespace inspan::kube {

inline constexpr const char* kGpus = "nvidia.com/gpu";
inline constexpr const char* kGpuMemory = "nvidia.com/gpumem";
inline constexpr const char* kGpuPercent = "nvidia.com/gpumem-percentage";
inline constexpr const char* kGpuCores = "nvidia.com/gpucores";

// The grant, written with the binding. It has the format of HAMi's.
inline constexpr const char* kDevicesAnnotation = "inspan.io/devices";

struct Facts {
  std::string uid;
  std::string name_space;
  std::string name;
  std::string scheduler;
  std::string node;  // empty until it is bound
  OtherPods requests;
  bool asks_for_gpus = false;
  Result<api::PodOffer> offer;  // if it does; with its devices, if it is bound and says which it has
  std::string unschedulable;    // as kube-scheduler says
  std::string likeness;         // the same for pods that it will likely allow on the same nodes; empty if none is known
  bool is_deleting = false;
  std::optional<api::PodEnding> ending;  // once no container will run again
};

Facts facts_of(const Json& pod);

bool asks_for_gpus(const Json& container);
std::string annotation_of(const std::vector<api::PodDevice>& devices);

// Of a ResourceQuota, the amounts that Kubernetes does not count itself.
struct Quota {
  std::optional<Bytes> memory;
  std::optional<MilliGpus> compute;
};
Quota quota_of(const Json& quota);

}  // namespace inspan::kube
