// All that is known of the cluster's pods, from Kubernetes and from inspan's server, and the actions that follow from
// the difference.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "kube/pod_info.h"

namespace inspan::kube {

bool is_placed_among(const api::PodState& state, const std::vector<std::string>& nodes);

// A reconciler, as in a Kubernetes controller. It has no clock or I/O, and keeps nothing that it could not learn again.
// The `SchedulerExtender` owns it, and calls it only on the event loop.
class PodReconciler {
 public:
  explicit PodReconciler(std::string scheduler) : scheduler_(std::move(scheduler)) {}

  // These functions take what Kubernetes says. The list of `on_pods` has all the pods that there were at `began`.
  void on_pods(std::vector<PodInfo> all, Time began, Time now);
  void on_pod(PodInfo pod, bool gone, Time now);
  void on_quotas(
      std::map<std::pair<std::string, std::string>, GpuQuota> all);  // The key is the namespace and the name.

  // These functions take what inspan's server says.
  void on_changes(api::PodChanges changes, Time now);
  void on_state(api::PodState state, Time now);

  // Returns whether the pods, the quotas and the server's states have all arrived.
  bool is_ready() const { return has_pods_ && quotas_ && has_states_; }

  // Returns the request to send to the server for a pod that kube-scheduler asks about. The request has a `hold` reason
  // if the pod's quota is used up. A call of `on_state` or `on_unanswered` must follow.
  Result<api::PodRequest> pod_request(PodInfo pod, std::vector<std::string> nodes, Time now);
  void on_unanswered(const std::string& uid);

  // Returns requests for the pods that are equivalent to this one and that kube-scheduler has yet to ask about.
  // kube-scheduler asks about one pod at a time, and sending these ahead spares it waiting for the server each time. A
  // wrong guess at a pod's allowed nodes is corrected when kube-scheduler does ask.
  std::vector<api::PodRequest> requests_ahead(const std::string& uid, const std::vector<std::string>& nodes, Time now);

  // Notes that kube-scheduler has been told the pod's node.
  void on_node_chosen(const std::string& uid);

  bool asks_for_gpus(const std::string& uid) const;
  const api::PodState* state_of(const std::string& uid) const;

  struct PodRef {
    std::string name_space;
    std::string name;
    std::string uid;
  };

  // What must be done to make the two sides agree. Each action is returned again, after a while, for as long as it has
  // had no effect.
  struct Actions {
    api::PodUpdates news;
    std::vector<PodRef> to_delete;
    std::vector<PodRef> to_wake;  // The pods that kube-scheduler must try again.
  };
  Actions actions(Time now);

 private:
  struct Amounts {
    Bytes memory;
    MilliGpus compute;
  };

  struct PodRecord {
    // What Kubernetes says of the pod.
    std::optional<PodInfo> info;
    Time seen_at;
    std::optional<Time> gone_at;
    // What inspan's server says of the pod.
    std::optional<api::PodState> state;
    Time placed_at;
    Amounts counted;  // The amounts that count against the pod's quota.
    // The pod's last request had a `hold` reason, which keeps it out of the queue.
    bool held = false;
    bool over_quota = false;
    bool is_sent = false;  // kube-scheduler has been told the pod's node since the pod was placed.
    bool must_be_deleted = false;
    bool was_requested = false;
    bool is_behind = false;  // The pod's request was sent ahead, and was not the first of its batch.
    Time next_action_at;
  };

  // Sets the amounts that a pod counts for, and updates its namespace's sum.
  void count(PodRecord& pod, const std::string& name_space, Amounts amounts);
  Result<Amounts> within_quota(const PodRecord& pod, api::PodRequest& pod_request) const;
  bool is_untried(const std::string& uid) const;
  bool reconcile_pod(const std::string& uid, PodRecord& pod, Actions& actions, Time now);
  bool reconcile_unbound(PodRecord& pod, Actions& actions, Time now);

  std::string scheduler_;
  std::map<std::string, PodRecord> pods_;  // The key is the pod's UID.
  std::optional<std::map<std::pair<std::string, std::string>, GpuQuota>> quotas_;
  std::map<std::string, Amounts> used_;  // The key is the namespace.
  std::map<std::string, api::PodNode> nodes_;
  std::set<Bytes> gpu_sizes_;
  // The UIDs of the pods that have had no request yet, by equivalence key and in their order of arrival.
  std::map<std::string, std::deque<std::string>> untried_;
  bool has_pods_ = false;
  bool has_states_ = false;
};

}  // namespace inspan::kube
