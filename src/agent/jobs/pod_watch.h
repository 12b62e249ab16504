// Follows the ordinary Kubernetes pods that hold this node's GPUs. The kubelet starts and ends pods, so they have no
// supervisor. A pod has started when it has a process, and has ended when the server says so and its last process is
// gone.
#pragma once

#include <functional>
#include <map>

#include "agent/attempt/local_attempt.h"
#include "agent/disk/blocking_queue.h"
#include "base/net/loop.h"

namespace inspan::agent {

// Tells the device plugin which GPUs a pod has, unless an earlier agent has done so, and returns the pod's progress.
// The call can block.
Result<Progress> hand_over(const std::string& agent_folder, const attempt::Folder& folder,
                           const attempt::Record& record);

// The stand-in for the supervisors of pods, which scans /proc for their processes once a second. `Supervisors` owns it,
// and calls it on the event loop.
class PodWatch {
 public:
  PodWatch(net::Loop& loop, std::string agent_folder, BlockingQueue& disk,
           std::function<void(const LocalAttempt&)> on_attempt_changed)
      : folder_(std::move(agent_folder)),
        disk_(disk),
        on_attempt_changed_(std::move(on_attempt_changed)),
        timer_(loop) {}

  // Begins to follow a pod that has been handed over. `attempt` must stay at its address until it has an exit status.
  void add(LocalAttempt& attempt, Progress progress);

  // Undoes `hand_over`.
  void withdraw(const attempt::Record& record);

  // Applies a stop or kill order. The pod's handover is withdrawn, so nothing new starts in it from then on.
  void order(const AttemptKey& key, DesiredState desired_state);
  // Kills the pod's processes once. The kubelet may start them again.
  void kill_over_limit(const AttemptKey& key);

 private:
  struct Watched {
    LocalAttempt* attempt = nullptr;
    DesiredState desired_state = DesiredState::run;
    bool is_over_limit = false;
  };
  struct SeenProcess {
    std::string pod;
    bool is_settled = false;  // False at first, since a runtime moves a process to its cgroup just after creating it.
  };

  void scan_within(Duration delay);
  void scan();
  void update_pod(Watched& watched, const std::vector<int>& processes);

  std::string folder_;
  BlockingQueue& disk_;
  std::function<void(const LocalAttempt&)> on_attempt_changed_;
  std::map<AttemptKey, Watched> watched_;
  std::map<int, SeenProcess> seen_;
  std::optional<std::chrono::steady_clock::time_point> due_;
  net::Timer timer_;
};

}  // namespace inspan::agent
