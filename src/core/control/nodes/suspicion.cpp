#include "core/control/nodes/suspicion.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/text/text.h"
#include "core/control/nodes/health.h"
#include "core/scheduler/placement/place.h"

namespace inspan::control {
namespace {

using Evidence = GangFailure::Evidence;

constexpr int kProgramsForSuspicion = 3;
constexpr std::size_t kUsersForSuspicion = 2;
constexpr Duration kGangFailureMemory = std::chrono::hours(24);
constexpr std::size_t kMaxGangFailures = 1000;
// An attempt that has lasted this long is taken to work.
constexpr Duration kWorkingAfter = std::chrono::minutes(10);

bool has_job_on(const Run& run, const std::string& node) {
  return std::ranges::count(run.jobs, node, &Attempt::node) > 0;
}

bool is_same_program(const GangFailure& a, const GangFailure& b) {
  return a.commands == b.commands && a.user == b.user;
}

bool has_failed_by_itself(const Attempt& job) {
  const ExitStatus& ending = *job.progress.ending;
  return ending.kind == ExitKind::exited && !ending.is_success() && !ending.lost_peer;
}

void note_gang_failure(State& state, const Run& run, const Outcome& verdict, Time now) {
  const Attempt& job = run.jobs.at(*verdict.failed_job());
  const bool has_hung = !verdict.job;
  GangFailure failure{.node = job.node,
                      .user = run.submission->user,
                      .commands = std::hash<std::string>()(joined(run.spec().group_of(0).commands, "\n")),
                      .run = run.id(),
                      .exit_code = has_hung ? std::nullopt : job.progress.ending->exit_code,
                      .at = now};
  if (has_hung || (has_failed_by_itself(job) && std::ranges::count_if(run.jobs, has_failed_by_itself) == 1))
    failure.evidence = job.key.job == 0 ? Evidence::weak : Evidence::fair;
  std::vector<GangFailure>& failures = state.gang_failures;
  std::erase_if(failures,
                [&](const GangFailure& each) { return each.node == job.node && is_same_program(each, failure); });
  if (failures.size() == kMaxGangFailures) failures.erase(failures.begin());
  failures.push_back(std::move(failure));
}

void note_gang_success(State& state, const Run& run) {
  for (GangFailure& failure : state.gang_failures) {
    if (has_job_on(run, failure.node)) failure.evidence = Evidence::none;
    if (failure.run == run.id() && failure.evidence != Evidence::none) failure.evidence = Evidence::strong;
  }
}

// Returns whether the failure counts against its node, as things stand.
bool accuses_node(const State& state, const GangFailure& failure, Time now) {
  const auto is_same_elsewhere = [&](const GangFailure& other) {
    return is_same_program(other, failure) && other.exit_code == failure.exit_code && other.node != failure.node;
  };
  if (failure.evidence == Evidence::none || std::ranges::any_of(state.gang_failures, is_same_elsewhere)) return false;
  if (failure.evidence == Evidence::strong) return true;
  const auto found = state.runs.find(failure.run);
  if (found == state.runs.end() || is_final(found->second.state.status)) return failure.evidence == Evidence::fair;
  const Run& run = found->second;
  return run.state.status == Status::running && !has_job_on(run, failure.node) &&
         now - run.jobs.front().assigned_at >= kWorkingAfter;
}

bool is_accused_enough(const State& state, const std::string& node, Time now) {
  int programs = 0;
  std::set<std::string> users;
  for (const GangFailure& failure : state.gang_failures) {
    if (failure.node != node || !accuses_node(state, failure, now)) continue;
    ++programs;
    users.insert(failure.user);
  }
  return programs >= kProgramsForSuspicion && users.size() >= kUsersForSuspicion;
}

// Users' own mistakes can still look like a node's fault, so they may never take more than a tenth of the cluster away.
bool may_suspect_another(const State& state) {
  const auto suspected = std::ranges::count_if(
      state.nodes, [](const auto& entry) { return entry.second.record.suspected_until.has_value(); });
  return suspected == 0 || (suspected + 1) * 10 <= std::ssize(state.nodes);
}

// Returns whether a gang like this one would still have enough nodes in service without that node.
bool could_run_without(const State& state, const Run& run, const std::string& node) {
  const scheduler::DemandPtr demand = scheduler::Request::of(*run.submission).demand;
  const scheduler::NodeIndex& node_index = state.scheduler.node_index();
  const scheduler::KindMask kinds = scheduler::kinds_for(node_index, *demand);
  return std::ranges::count_if(node_index.by_name(), [&](const auto& entry) {
           const scheduler::Node& other = node_index.node(entry.second);
           return other.name != node && other.ready() && (kinds & scheduler::kind_bit(other.node_class)) != 0;
         }) >= demand->nodes();
}

}  // namespace

void judge_nodes_of_gang(State& state, const Run& run, const Outcome& verdict, Time now) {
  if (run.jobs.size() == 1) return;
  std::erase_if(state.gang_failures, [&](const GangFailure& each) { return now - each.at > kGangFailureMemory; });
  if (verdict.status == Status::done || verdict.setback == RetryCause::timeout) note_gang_success(state, run);
  if (verdict.setback == RetryCause::error && verdict.failed_job()) note_gang_failure(state, run, verdict, now);
  for (const GangFailure& failure : state.gang_failures) {
    const auto node = failure.run == run.id() ? state.nodes.find(failure.node) : state.nodes.end();
    if (node == state.nodes.end() || node->second.record.quarantine || !is_accused_enough(state, failure.node, now) ||
        !may_suspect_another(state))
      continue;
    for (GangFailure& each : state.gang_failures) {
      if (each.node == failure.node) each.evidence = Evidence::none;
    }
    quarantine_suspect(state, node->second, could_run_without(state, run, failure.node), now);
  }
}

}  // namespace inspan::control
