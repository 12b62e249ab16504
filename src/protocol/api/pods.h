// What inspan-kube and the server tell each other about pods, and what the agent leaves for the device plugin.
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

struct PodOffer {
  std::string project;  // its namespace
  Pod pod;
  std::string image;
  Resources resources;
  bool spread = false;
  std::optional<bool> preemptible;
  std::vector<std::string> nodes;  // that kube-scheduler allows; for one that is bound, its own
  std::vector<PodDevice> devices;  // of one that is bound
};
INSPAN_FIELDS(PodOffer, project, pod, image, resources, spread, preemptible, nodes, devices)

enum class PodPhase : std::uint8_t {
  waiting,
  placed,
  prepared,  // its agent has its share ready, so it can be bound
  leaving,   // it has lost its place, and must be deleted if it is bound
  stopped,   // it must be deleted
  ended
};
INSPAN_VALUES(PodPhase, waiting, placed, prepared, leaving, stopped, ended)

struct PodState {
  std::string project;
  std::string uid;
  std::int64_t version = 0;
  PodPhase phase = PodPhase::waiting;
  bool live = true;  // it is in the books
  int attempt = 0;
  std::string node;
  std::vector<PodDevice> devices;
  std::string reason;
};
INSPAN_FIELDS(PodState, project, uid, version, phase, live, attempt, node, devices, reason)

inline constexpr Route<None, PodOffer, PodState> kPlacePod{
    {"POST", "/api/v1/pods", "placePod", Access::kubernetes, "Queues a pod, and says where it goes or why it waits"}};

struct PodEnding {
  std::string project;
  std::string uid;
  Status status = Status::terminated;
  std::optional<int> exit_code;
  std::string reason;
};
INSPAN_FIELDS(PodEnding, project, uid, status, exit_code, reason)

// Taken in one step, in this order.
struct PodNews {
  std::vector<PodEnding> ended;
  std::vector<PodOffer> found;  // bound already
  std::vector<PodOffer> held;
  std::map<std::string, OtherPods> nodes;
};
INSPAN_FIELDS(PodNews, ended, found, held, nodes)

inline constexpr Route<None, PodNews, None> kTellOfPods{
    {"POST", "/api/v1/pods/news", "tellOfPods", Access::kubernetes, "Records what has happened in Kubernetes"}};

struct PodParams {
  std::int64_t leader = 0;
  std::int64_t after = 0;
};
INSPAN_FIELDS(PodParams, leader, after)

struct PodNode {
  std::optional<OtherPods> others;
  std::vector<Bytes> gpus;  // their memory

  friend bool operator==(const PodNode&, const PodNode&) = default;
};
INSPAN_FIELDS(PodNode, others, gpus)

struct PodChanges {
  PodParams next;
  bool whole = false;  // these are all the live pods, and not only those that have changed
  std::vector<PodState> pods;
  std::optional<std::map<std::string, PodNode>> nodes;  // all that take pods, if any has changed
};
INSPAN_FIELDS(PodChanges, next, whole, pods, nodes)

inline constexpr Route<PodParams, None, PodChanges> kWatchPods{
    {"GET", "/api/v1/pods", "watchPods", Access::kubernetes,
     "Waits for changes to pods since an earlier answer's `next`"}};

// The agent keeps one for each pod that it is ready for.
struct Handover {
  std::string uid;
  std::string container;
  std::vector<std::string> uuids;
  std::string share_folder;               // empty for whole GPUs
  std::vector<std::string> device_files;  // These are its GPUs' own, and there are none if any GPU lacks one.
};
INSPAN_FIELDS(Handover, uid, container, uuids, share_folder, device_files)

inline std::string pods_folder(const std::string& agent_folder) {
  return agent_folder + "/pods";
}
inline std::string handover_path(const std::string& agent_folder, const std::string& project, const std::string& pod) {
  // A pod's name is as long as a file's can be.
  return fmt::format("{}/{}/{}", pods_folder(agent_folder), project, pod);
}
inline std::string gpu_count_path(const std::string& agent_folder) {
  return pods_folder(agent_folder) + "/.gpus";
}

}  // namespace inspan::api
