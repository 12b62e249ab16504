// The control core with a clock, a store and scripted agents around it. Each call that is an event ends a step.
#pragma once

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "core/control/control.h"
#include "unit/core/machines.h"

namespace inspan {

template <class Unit>
std::ostream& operator<<(std::ostream& out, Quantity<Unit> amount) {
  return out << to_text(amount);
}

inline std::ostream& operator<<(std::ostream& out, Status status) {
  return out << name_of(status);
}

}  // namespace inspan

namespace inspan::testing {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Cluster : public ::testing::Test {
 protected:
  struct Agent {
    control::Peer peer;
    Hello hello;
    std::int64_t reports_sent = 0;
  };

  void join(const std::string& node, const Hardware& hardware = machine(40, gigabytes(400), 8),
            const std::string& fleet = "lab");
  void reconnect(const std::string& node, std::vector<AttemptReport> attempts = {});
  void cut(const std::string& node);
  void report(const std::string& node, const AttemptKey& key, const Progress& progress);

  void drain(const std::string& node, bool draining = true);
  std::string remove(const std::string& node, bool force = false);  // "removed", or why not

  Result<RunId> try_submit(RunSpec spec, const std::string& key = "", const std::string& user = "ann",
                           const std::string& project = "main");
  RunId submit_to(const std::string& project, RunSpec spec) {
    return try_submit(std::move(spec), "", "ann", project).value();
  }
  std::string apply(const std::vector<ProjectPolicy>& projects);  // "applied", or why not
  RunId submit(RunSpec spec) { return try_submit(std::move(spec)).value(); }
  RunId submit_after(const std::vector<Prerequisite>& waits_for, RunSpec spec = {});
  std::string refusal(RunSpec spec);
  void stop(RunId id, DesiredState want = DesiredState::stop);

  void start(RunId id);  // every job
  void end(RunId id, int index, ExitStatus ending);
  void exit_with(RunId id, int code, int index = 0) { end(id, index, {.at = now, .exit_code = code}); }

  void step();
  void pass(Duration time);  // with a step at each timer that the core asks for
  void restart_after(Duration downtime);

  // As committed, not as the core has them in memory.
  const RunState& run(RunId id) const { return stored_runs.at(id).state; }
  const Attempt& job(RunId id, int index = 0) const { return stored_runs.at(id).jobs.at(index); }
  Status status(RunId id) const { return run(id).status; }

  std::string why(RunId id) const { return control::why_pending(state, state.runs.at(id), now); }
  int free_gpus(const std::string& node) const {
    return std::popcount(state.scheduler.node_index().node(*state.scheduler.node_index().find(node)).whole);
  }
  NodeStatus node_status(const std::string& node) const { return state.nodes.at(node).status(); }
  AttemptReport running(RunId id, int index = 0) const { return {job(id, index).key, {.started_at = now}}; }

  // Such as "run 1-0-1": what the node was told since the last call.
  std::vector<std::string> orders(const std::string& node) { return std::exchange(sent[node], {}); }

  Time now{1000h};
  control::State state;
  std::map<std::string, Agent> agents;
  std::map<RunId, inspan::Run> stored_runs;
  std::map<std::string, Node> stored_nodes;
  std::map<std::string, ProjectRecord> stored_projects;
  std::map<std::tuple<std::string, std::string, bool>, RecentUse> stored_uses;
  std::map<std::string, std::vector<std::string>> sent;
  std::vector<LinkId> hang_ups;
  std::vector<std::string> dropped_bundles;
  LinkId last_link;
  bool agents_support_recovery = false;  // those that join from now on
};

inline RunSpec retried(RunSpec spec, Retry retry = {}) {
  spec.retry = retry;
  return spec;
}

inline constexpr Retry kOnErrorOnly{.on_no_capacity = false, .on_interruption = false};
inline constexpr Retry kOnInterruptionOnly{.on_no_capacity = false, .on_error = false};

}  // namespace inspan::testing
