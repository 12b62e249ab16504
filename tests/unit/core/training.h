// A cluster whose agents know recovery, and gangs that train on it, in few words.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "unit/core/cluster.h"

namespace inspan::testing {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

// A gang that takes whole nodes, has a checkpoint, and is retried for every cause.
inline RunSpec training_on(int nodes) {
  RunSpec spec = retried(on_nodes(nodes, gpus(8)), {.on_no_capacity = false, .on_timeout = true});
  spec.checkpoint = Checkpoint{"ckpt"};
  return spec;
}

class Training : public Cluster {
 protected:
  Training() { agents_support_recovery = true; }

  // The nodes are named a, b, c and so on, and a first run takes them in that order.
  void join_nodes(int count) {
    for (int index = 0; index < count; ++index) join(std::string(1, static_cast<char>('a' + index)));
  }

  RunId started(RunSpec spec, const std::string& user = "ann", const std::string& project = "main") {
    const RunId id = try_submit(std::move(spec), "", user, project).value();
    start(id);
    return id;
  }

  // Reports the job's progress again, with a change.
  void tell(RunId id, int index, const std::function<void(Progress&)>& change) {
    Attempt attempt = job(id, index);
    change(attempt.progress);
    report(attempt.node, attempt.key, attempt.progress);
  }

  // Ends each job that has been told to stop and whose node is connected.
  void obey_stops(RunId id) {
    for (const Attempt& each : std::vector(stored_runs.at(id).jobs)) {
      if (each.live() && each.want != DesiredState::run && state.nodes.at(each.node).connected)
        end(id, each.key.job, {.kind = ExitKind::stopped, .at = now, .exit_code = 130});
    }
  }

  void crash(RunId id, int index = 0, int code = 1) {
    exit_with(id, code, index);
    obey_stops(id);
  }

  // The job's node dies, a peer misses it, and the server gives it up.
  void lose(RunId id, int index) {
    cut(job(id, index).node);
    pass(4s);
    tell(id, index == 0 ? 1 : 0, [&](Progress& progress) { progress.unreachable = {index}; });
    obey_stops(id);
    pass(9s);
  }

  // Restarts the server. The nodes that were connected dial again, with their jobs as they were.
  void restart() {
    std::vector<std::string> connected;
    for (const auto& [name, node] : state.nodes) {
      if (node.connected) connected.push_back(name);
    }
    restart_after(1s);
    for (const std::string& name : connected) dial(name);
  }

  void dial(const std::string& node) {
    std::vector<AttemptReport> reports;
    for (const AttemptKey& key : state.nodes.at(node).attempts)
      reports.push_back({key, job(key.run, key.job).progress});
    reconnect(node, std::move(reports));
  }

  int attempt_of(RunId id) const { return job(id).key.number; }
  const Recovery& recovery(RunId id) const { return run(id).recovery.value(); }

  std::vector<std::string> nodes_of(RunId id) const {
    std::vector<std::string> names;
    for (const Attempt& each : stored_runs.at(id).jobs) names.push_back(each.node);
    return names;
  }
};

}  // namespace inspan::testing
