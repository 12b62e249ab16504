// Ordinary pods as runs. Kubernetes says when one exists and when it has ended, and the scheduler where it goes. Its
// agent holds its share, and says when its processes are gone. Each of these is safe to repeat.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Null unless it is live.
Run* find_pod(State& state, const std::string& project, const std::string& uid);

// A pod that is not bound, with the nodes that kube-scheduler allows it. One that has been placed on another, or is now
// held, gives its place up.
void on_pod_offered(State& state, Submission submission, const std::vector<std::string>& allowed, Time now);

struct FoundDevice {
  std::string uuid;
  Share share;
};

// One that is bound already, by HAMi or under another store. It is booked where it is, whether or not there is room.
void on_pod_found(State& state, Submission submission, const std::string& node, const std::vector<FoundDevice>& devices,
                  Time now);

// `status` is a final one.
void on_pod_ended(State& state, Run& run, Status status, std::optional<int> exit_code, const std::string& reason,
                  Time now);

void on_other_pods(State& state, const std::string& node, OtherPods others, Time now);

}  // namespace inspan::control
