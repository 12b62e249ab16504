// All that is known of the cluster's pods, from Kubernetes and from the server, and what follows from the difference.
// It has no clock or I/O, and keeps nothing that it could not learn again.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "kube/facts.h"

namespace inspan::kube {

bool is_placed_among(const api::PodState& state, const std::vector<std::string>& nodes);

class Census {
 public:
  explicit Census(std::string scheduler) : scheduler_(std::move(scheduler)) {}

  // From Kubernetes. A list has all the pods that there were at `began`.
  void on_pods(std::vector<Facts> all, Time began, Time now);
  void on_pod(Facts pod, bool gone, Time now);
  void on_quotas(std::map<std::pair<std::string, std::string>, Quota> all);  // by namespace and name

  // From the server.
  void on_changes(api::PodChanges changes, Time now);
  void on_state(api::PodState state, Time now);

  // Whether it has heard from all three.
  bool is_ready() const { return has_pods_ && quotas_ && has_states_; }

  // For a pod that kube-scheduler asks about: what to tell the server, with a hold if its quota is used up. `on_state`
  // or `on_unanswered` must follow.
  Result<api::PodOffer> offer(Facts pod, std::vector<std::string> nodes, Time now);
  void on_unanswered(const std::string& uid);

  // kube-scheduler asks about one pod at a time. So that it need not wait for the server each time, this gives offers
  // for the pods like that one which it has yet to ask about. A wrong guess of their nodes is mended when it does.
  std::vector<api::PodOffer> offers_ahead(const std::string& uid, const std::vector<std::string>& nodes, Time now);

  // It has been sent to its node.
  void on_bound(const std::string& uid);

  bool asks_for_gpus(const std::string& uid) const;
  const api::PodState* state_of(const std::string& uid) const;

  struct Name {
    std::string name_space;
    std::string name;
    std::string uid;
  };

  // Each is asked for again, after a while, for as long as it has had no effect.
  struct Chores {
    api::PodNews news;
    std::vector<Name> to_delete;
    std::vector<Name> to_wake;  // kube-scheduler must try them again
  };
  Chores chores(Time now);

 private:
  struct Amounts {
    Bytes memory;
    MilliGpus compute;
  };

  struct Known {
    std::optional<Facts> facts;
    Time seen_at;
    std::optional<Time> gone_at;
    std::optional<api::PodState> state;
    Time placed_at;
    Amounts counted;  // against its quota
    bool held = false;
    bool over_quota = false;
    bool is_sent = false;  // to its node, since it was placed
    bool is_told_to_go = false;
    bool was_offered = false;
    bool is_behind = false;  // another in its batch of offers ahead
    Time next_chore;
  };

  void count(Known& pod, const std::string& name_space, Amounts amounts);
  Result<Amounts> within_quota(const Known& pod, api::PodOffer& offer) const;
  bool is_untried(const std::string& uid) const;
  bool settle(const std::string& uid, Known& pod, Chores& chores, Time now);
  bool settle_unbound(Known& pod, Chores& chores, Time now);

  std::string scheduler_;
  std::map<std::string, Known> pods_;  // by UID
  std::optional<std::map<std::pair<std::string, std::string>, Quota>> quotas_;
  std::map<std::string, Amounts> used_;  // by namespace
  std::map<std::string, api::PodNode> nodes_;
  std::set<Bytes> gpu_sizes_;
  std::map<std::string, std::deque<std::string>> arrivals_;  // UIDs, by likeness
  bool has_pods_ = false;
  bool has_states_ = false;
};

}  // namespace inspan::kube
