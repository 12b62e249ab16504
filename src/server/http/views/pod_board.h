// How each pod stands, as committed, and which have changed since inspan-kube last asked. Any thread may read it.
#pragma once

#include <map>
#include <mutex>

#include "core/control/state.h"
#include "core/model/changes.h"
#include "protocol/api/pods.h"

namespace inspan::server {

api::PodState pod_state_of(const Run& run);

class PodBoard {
 public:
  // On the engine's thread. The second gives whether there is news.
  void start(const control::State& state);
  bool on_committed(const control::State& state, const Changes& changes);
  void put(api::PodState pod);

  std::optional<api::PodState> find(const std::string& uid) const;

  // For a reader that is new or too far behind, all of them.
  api::PodChanges since(std::optional<std::int64_t> after) const;

 private:
  void put_node(const Node& node);

  mutable std::mutex mutex_;
  std::int64_t clock_ = 0;
  std::int64_t forgotten_until_ = 0;
  std::int64_t nodes_changed_ = 0;
  std::map<std::int64_t, api::PodState> by_change_;
  std::map<std::string, std::int64_t> changes_;  // by UID
  std::deque<std::int64_t> ended_;
  std::map<RunId, std::pair<std::string, std::string>>
      runs_;  // project and UID, since a run that ends leaves the state
  std::map<std::string, api::PodNode> nodes_;
};

}  // namespace inspan::server
