// The committed state of each pod, and which pods have changed since inspan-kube last asked.
#pragma once

#include <map>
#include <mutex>

#include "core/control/state.h"
#include "core/model/changes.h"
#include "protocol/api/pods.h"

namespace inspan::server {

api::PodState pod_state_of(const Run& run);

// Serves list-and-watch for inspan-kube, as Kubernetes' watch cache does: every change gets a revision, and a reader
// asks for what follows the last revision that it saw. Only the engine's thread writes to it once
// the engine runs, and any thread may read it.
class PodWatchCache {
 public:
  // `start` fills the cache before the engine runs. `on_committed` returns whether anything has changed.
  void start(const control::State& state);
  bool on_committed(const control::State& state, const Changes& changes);
  void put(api::PodState pod);

  std::optional<api::PodState> find(const std::string& uid) const;

  // Returns the changes after that revision. A reader that is new or too far behind gets all the live pods and all the
  // nodes.
  api::PodChanges since(std::optional<std::int64_t> after) const;

 private:
  void put_node(const Node& node);

  mutable std::mutex mutex_;
  std::int64_t revision_ = 0;
  // Ended pods up to this revision have been dropped.
  std::int64_t compacted_until_ = 0;
  std::int64_t nodes_revision_ = 0;
  std::map<std::int64_t, api::PodState> by_revision_;
  std::map<std::string, std::int64_t> revisions_;  // The latest revision of each pod, by UID.
  std::deque<std::int64_t> ended_;
  // The project and UID of each live pod's run. They are kept here, since a run that ends leaves the engine's state.
  std::map<RunId, std::pair<std::string, std::string>> runs_;
  std::map<std::string, api::PodNode> nodes_;
};

}  // namespace inspan::server
