// Follows the Kubernetes pods that hold this node's GPUs. The kubelet starts and ends them, so they have no supervisor:
// one has started when it has a process, and has ended when the server says so and its last process is gone.
#pragma once

#include <functional>
#include <map>

#include "agent/attempt/supervised.h"
#include "agent/disk/blocking_queue.h"
#include "base/net/loop.h"

namespace inspan::agent {

// Tells the device plugin of a pod's GPUs, unless an earlier agent has, and gives how far the pod has come. It can
// block.
Result<Progress> hand_over(const std::string& agent_folder, const attempt::Folder& folder,
                           const attempt::Record& record);

class PodWatch {
 public:
  PodWatch(net::Loop& loop, std::string agent_folder, BlockingQueue& disk,
           std::function<void(const Supervised&)> on_news)
      : folder_(std::move(agent_folder)), disk_(disk), on_news_(std::move(on_news)), timer_(loop) {}

  // For one that has been handed over. It must stay where it is until it has an ending.
  void take(Supervised& attempt, Progress progress);

  // Undoes `hand_over`.
  void withdraw(const attempt::Record& record);

  // Nothing new starts in it from then on.
  void order(const AttemptKey& key, Want want);
  void punish(const AttemptKey& key);

 private:
  struct Watched {
    Supervised* attempt = nullptr;
    Want want = Want::run;
    bool punished = false;
  };
  struct Seen {
    std::string pod;
    bool is_settled = false;  // a runtime moves a process to its cgroup just after making it
  };

  void look_within(Duration delay);
  void look();
  void tend(Watched& watched, const std::vector<int>& processes);

  std::string folder_;
  BlockingQueue& disk_;
  std::function<void(const Supervised&)> on_news_;
  std::map<AttemptKey, Watched> watched_;
  std::map<int, Seen> seen_;
  std::optional<std::chrono::steady_clock::time_point> due_;
  net::Timer timer_;
};

}  // namespace inspan::agent
