// An ordinary Kubernetes pod that asks for GPUs. Such a pod is a run like any other, except that the kubelet starts and
// ends it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// The owner of pods' runs. No real user can have this name.
inline const std::string kPodUser = "k8s:pod";

// Where a pod may be placed, beside what its resources say. The field of this type is stored under the name `wishes`.
struct PodConstraints {
  std::vector<std::string> barred;  // The nodes that kube-scheduler has ruled out, sorted.
  // Substrings of a GPU's product name, in any letter case. An empty list allows any GPU.
  std::vector<std::string> types;
  std::vector<std::string> not_types;
  std::vector<std::string> uuids;
  std::vector<std::string> not_uuids;
  // The largest GPU of which the pod's fraction is still within its namespace's quota.
  std::optional<Bytes> largest_gpu;
  bool alone = false;  // The pod needs GPUs that nobody else has yet.
  bool one_numa_node = false;
  bool spread_gpus = false;

  // Returns whether the constraints can tell two nodes of one kind apart.
  bool is_node_specific() const { return *this != PodConstraints{.spread_gpus = spread_gpus}; }
  friend auto operator<=>(const PodConstraints&, const PodConstraints&) = default;
};
INSPAN_FIELDS(PodConstraints, barred, types, not_types, uuids, not_uuids, largest_gpu, alone, one_numa_node,
              spread_gpus)

struct Pod {
  std::string uid;
  std::string name;
  std::string container;  // The container that has the GPUs.
  PodConstraints wishes;
  std::string hold;  // What keeps the pod out of the queue, if anything (like a scheduling gate).

  friend bool operator==(const Pod&, const Pod&) = default;
};
INSPAN_FIELDS(Pod, uid, name, container, wishes, hold)

// The total requests of the pods on a node that are not inspan's runs.
struct OtherPods {
  Millicores cpus;
  Bytes memory;

  friend bool operator==(const OtherPods&, const OtherPods&) = default;
};
INSPAN_FIELDS(OtherPods, cpus, memory)

}  // namespace inspan
