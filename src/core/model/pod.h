// An ordinary Kubernetes pod that asks for GPUs. It is a run like any other, but that the kubelet starts and ends it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// Whose runs they are. No user can have that name.
inline const std::string kPodUser = "k8s:pod";

// Where it may go, beside what its resources say.
struct PodWishes {
  std::vector<std::string> barred;  // nodes that kube-scheduler has ruled out, in order
  std::vector<std::string> types;   // parts of a GPU's product name, in any letter case; empty allows any
  std::vector<std::string> not_types;
  std::vector<std::string> uuids;
  std::vector<std::string> not_uuids;
  std::optional<Bytes> largest_gpu;  // of which its part is within its namespace's quota
  bool alone = false;                // on GPUs that nobody has yet
  bool one_numa_node = false;
  bool spread_gpus = false;

  // Whether two nodes of one kind can differ for it.
  bool is_choosy() const { return *this != PodWishes{.spread_gpus = spread_gpus}; }
  friend auto operator<=>(const PodWishes&, const PodWishes&) = default;
};
INSPAN_FIELDS(PodWishes, barred, types, not_types, uuids, not_uuids, largest_gpu, alone, one_numa_node, spread_gpus)

struct Pod {
  std::string uid;
  std::string name;
  std::string container;  // that has the GPUs
  PodWishes wishes;
  std::string hold;  // what keeps it out of the queue, if anything

  friend bool operator==(const Pod&, const Pod&) = default;
};
INSPAN_FIELDS(Pod, uid, name, container, wishes, hold)

// What the pods on a node that are no runs have requested.
struct OtherPods {
  Millicores cpus;
  Bytes memory;

  friend bool operator==(const OtherPods&, const OtherPods&) = default;
};
INSPAN_FIELDS(OtherPods, cpus, memory)

}  // namespace inspan
