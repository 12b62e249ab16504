#include "core/control/runs/failed_starts.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/control/nodes/health.h"
#include "core/control/recovery/healing.h"
#include "core/control/runs/outcome.h"
#include "core/scheduler/explain/explain.h"

namespace inspan::control {
namespace {

constexpr std::size_t kMaxAvoidedNodes = 3;

// Both limits are multiplied by the number of the run's jobs.
constexpr std::size_t kMaxFailedStarts = 10;
constexpr std::size_t kMaxHealthyNodesFailing =
    3;  // If this many nodes fail a job and find no fault of their own, the fault is the job's.

bool is_unexplained(const FailedStart& failure) {
  return failure.culprit == Culprit::node && !failure.explained;
}

std::vector<std::string> barred_nodes(const RunState& state) {
  std::set<std::string> failed_once;
  std::set<std::string> barred;
  for (const FailedStart& failure : state.failed_starts) {
    if (failure.culprit == Culprit::mismatch || (is_unexplained(failure) && !failed_once.insert(failure.node).second))
      barred.insert(failure.node);
  }
  return {barred.begin(), barred.end()};
}

// Returns whether some node could still take the run. A machine that could be rented does not count, or a mistake in a
// task would rent one after another.
bool has_node_left(const State& state, const Run& run) {
  const scheduler::Request request = request_of(run);
  const scheduler::Pool& cluster = state.scheduler.cluster();
  return request.demand->barred.empty() || (scheduler::place(cluster.empty_index, cluster.mix, *request.demand, {}) &&
                                            !scheduler::why_never(state.scheduler, request));
}

}  // namespace

scheduler::Request request_of(const Run& run) {
  scheduler::Request request = scheduler::Request::of(*run.submission);
  if (run.state.avoided_nodes.empty() && run.state.failed_starts.empty() && !has_recovery_wishes(run)) return request;
  auto demand = std::make_shared<scheduler::Demand>(*request.demand);
  demand->barred = barred_nodes(run.state);
  demand->avoided = run.state.avoided_nodes;
  add_recovery_wishes(run, *demand);
  request.demand = std::move(demand);
  return request;
}

void avoid_node(Run& run, const std::string& node) {
  std::vector<std::string>& avoided = run.state.avoided_nodes;
  std::erase(avoided, node);
  avoided.push_back(node);
  if (avoided.size() > kMaxAvoidedNodes) avoided.erase(avoided.begin());
}

void note_failed_start(State& state, Run& run, const Attempt& attempt, Time now) {
  const Culprit culprit = culprit_of(*attempt.progress.ending);
  if (culprit == Culprit::job) return;
  NodeState& node = state.nodes.at(attempt.node);
  const auto is_explained = [&] {
    return node.record.is_unhealthy() || (run.spec().in_container() && node.record.why_no_containers());
  };
  if (culprit == Culprit::node && !is_explained()) count_failed_start(state, node, run.submission->user, now);
  run.state.failed_starts.push_back({.node = attempt.node, .culprit = culprit, .explained = is_explained()});
  avoid_node(run, attempt.node);
}

void note_start(State& state, Run& run, const Attempt& attempt, Time now) {
  // A job that was on its way as the quarantine began does not count as the node's trial.
  if (NodeState& node = state.nodes.at(attempt.node); !node.record.quarantine) node.starts = {};
  if (run.state.failed_starts.empty() ||
      !std::ranges::all_of(run.jobs, [](const Attempt& job) { return job.progress.started_at.has_value(); }))
    return;
  for (const FailedStart& failure : std::exchange(run.state.failed_starts, {})) {
    if (const auto node = state.nodes.find(failure.node); node != state.nodes.end() && is_unexplained(failure))
      confirm_failed_start(state, node->second, now);
  }
}

Outcome judge_failed_start(const State& state, Run& run, Outcome verdict) {
  std::set<std::string> nodes;
  std::set<std::string> healthy_nodes;
  for (const FailedStart& failure : run.state.failed_starts) {
    nodes.insert(failure.node);
    if (is_unexplained(failure)) healthy_nodes.insert(failure.node);
  }
  const std::size_t tries = run.state.failed_starts.size();
  if (tries < kMaxFailedStarts * run.jobs.size() && healthy_nodes.size() < kMaxHealthyNodesFailing * run.jobs.size() &&
      has_node_left(state, run)) {
    if (run.jobs.size() == 1) verdict.reason = fmt::format("on {}: {}", run.jobs.front().node, verdict.reason);
    return verdict;
  }
  if (tries > run.jobs.size())
    verdict.reason +=
        fmt::format("; it has failed to start {} times, on {}", tries, counted(std::ssize(nodes), "node"));
  verdict.setback = RetryCause::error;
  run.state.failed_starts.clear();
  return verdict;
}

}  // namespace inspan::control
