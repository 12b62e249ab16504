// Ordinary Kubernetes pods as runs. Kubernetes says when a pod exists and when it has ended, and the scheduler says
// where it goes. The node's agent enforces the pod's share, and says when its processes are gone. Each handler here is
// idempotent.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Returns the pod's run, or null unless that run is live.
Run* find_pod(State& state, const std::string& project, const std::string& uid);

// Handles an unbound pod, with the nodes that kube-scheduler allows it. A pod that has been placed on another node, or
// is now held, gives up its placement.
void on_pod_offered(State& state, Submission submission, const std::vector<std::string>& allowed, Time now);

struct FoundDevice {
  std::string uuid;
  Share share;
};

// Handles a pod that is already bound, by HAMi or under another store. The pod gets a grant where it is, whether or not
// there is room.
void on_pod_found(State& state, Submission submission, const std::string& node, const std::vector<FoundDevice>& devices,
                  Time now);

// Ends the pod's run. `status` must be a final status.
void on_pod_ended(State& state, Run& run, Status status, std::optional<int> exit_code, const std::string& reason,
                  Time now);

// Records what the pods on a node that are not runs have requested.
void on_other_pods(State& state, const std::string& node, OtherPods others, Time now);

}  // namespace inspan::control
