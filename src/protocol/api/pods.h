// The messages between inspan-kube and the server about Kubernetes pods, and the files that the agent writes for the
// device plugin.
#pragma once

#include <map>
#include <vector>

#include "core/model/run.h"
#include "protocol/api/route.h"

namespace inspan::api {

struct PodDevice {
  std::string uuid;
  Bytes memory;
  MilliGpus compute;

  friend bool operator==(const PodDevice&, const PodDevice&) = default;
};
INSPAN_FIELDS(PodDevice, uuid, memory, compute)

// A pod that inspan-kube asks the server to place, or reports as bound already.
struct PodRequest {
  std::string project;  // The pod's namespace.
  Pod pod;
  std::string image;
  Resources resources;
  bool spread = false;
  std::optional<bool> preemptible;
  std::vector<std::string> nodes;  // The nodes that kube-scheduler allows or, for a bound pod, its own node.
  std::vector<PodDevice> devices;  // The devices of a pod that is bound already.
};
INSPAN_FIELDS(PodRequest, project, pod, image, resources, spread, preemptible, nodes, devices)

enum class PodPhase : std::uint8_t {
  waiting,
  placed,
  prepared,  // The agent has the pod's share ready, so the pod can be bound.
  leaving,   // The pod has lost its place, and must be deleted if it is bound.
  stopped,   // The pod must be deleted.
  ended
};
INSPAN_VALUES(PodPhase, waiting, placed, prepared, leaving, stopped, ended)

struct PodState {
  std::string project;
  std::string uid;
  std::int64_t version = 0;
  PodPhase phase = PodPhase::waiting;
  bool live = true;  // The server still counts the pod as live.
  int attempt = 0;
  std::string node;
  std::vector<PodDevice> devices;
  std::string reason;
};
INSPAN_FIELDS(PodState, project, uid, version, phase, live, attempt, node, devices, reason)

inline constexpr Route<None, PodRequest, PodState> kPlacePod{
    {"POST", "/api/v1/pods", "placePod", Access::kubernetes, "Queues a pod, and says where it goes or why it waits"}};

struct PodExit {
  std::string project;
  std::string uid;
  Status status = Status::terminated;
  std::optional<int> exit_code;
  std::string reason;
};
INSPAN_FIELDS(PodExit, project, uid, status, exit_code, reason)

// What has happened in Kubernetes. The server applies all of it in one step, in the order of the fields.
struct PodUpdates {
  std::vector<PodExit> ended;
  std::vector<PodRequest> found;  // Pods that are bound already.
  // Pods that inspan-kube holds back, for example over a quota.
  std::vector<PodRequest> held;
  // What other pods have requested on each node.
  std::map<std::string, OtherPods> nodes;
};
INSPAN_FIELDS(PodUpdates, ended, found, held, nodes)

inline constexpr Route<None, PodUpdates, None> kReportPodUpdates{
    {"POST", "/api/v1/pods/news", "tellOfPods", Access::kubernetes, "Records what has happened in Kubernetes"}};

// The cursor of a watch. If `leader` is not the current leader number, the answer lists all live pods.
struct PodParams {
  std::int64_t leader = 0;
  std::int64_t after = 0;
};
INSPAN_FIELDS(PodParams, leader, after)

struct PodNode {
  std::optional<OtherPods> others;
  std::vector<Bytes> gpus;  // The memory of each GPU.

  friend bool operator==(const PodNode&, const PodNode&) = default;
};
INSPAN_FIELDS(PodNode, others, gpus)

struct PodChanges {
  PodParams next;
  bool whole = false;  // The list has all the live pods, and not only those that have changed.
  std::vector<PodState> pods;
  std::optional<std::map<std::string, PodNode>> nodes;  // All nodes that take pods, if any of them has changed.
};
INSPAN_FIELDS(PodChanges, next, whole, pods, nodes)

inline constexpr Route<PodParams, None, PodChanges> kWatchPods{
    {"GET", "/api/v1/pods", "watchPods", Access::kubernetes,
     "Waits for changes to pods since an earlier answer's `next`"}};

// The file in which the agent tells the device plugin what a pod gets. There is one for each pod that the agent has
// prepared.
struct Handover {
  std::string uid;
  std::string container;
  std::vector<std::string> uuids;
  std::string share_folder;               // Empty for whole GPUs.
  std::vector<std::string> device_files;  // The GPUs' own device files. The list is empty if any GPU lacks one.
};
INSPAN_FIELDS(Handover, uid, container, uuids, share_folder, device_files)

inline std::string pods_folder(const std::string& agent_folder) {
  return agent_folder + "/pods";
}
inline std::string handover_path(const std::string& agent_folder, const std::string& project, const std::string& pod) {
  // A pod's name can be as long as a file's name can, so nothing is appended to it.
  return fmt::format("{}/{}/{}", pods_folder(agent_folder), project, pod);
}
inline std::string gpu_count_path(const std::string& agent_folder) {
  return pods_folder(agent_folder) + "/.gpus";
}

}  // namespace inspan::api
