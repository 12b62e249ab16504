#include "core/control/restoring.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/text/text.h"
#include "core/control/journal.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

// Accounting charges an adopted attempt from its reported start, which is believed only this far back.
constexpr Duration kMaxUnrecordedAge = std::chrono::days(30);

struct FoundAttempt {
  const NodeState* node = nullptr;
  const AttemptOrigin* origin = nullptr;
};

// The jobs of one attempt of a run, by rank.
using FoundJobs = std::map<int, FoundAttempt>;

int latest_number(const Run& run) {
  return run.jobs.empty() ? 0 : run.jobs.front().key.number;
}

bool is_unrecorded(const State& state, const AttemptKey& key, const std::set<RunId>& never_stored) {
  const auto run = state.runs.find(key.run);
  if (run == state.runs.end()) return never_stored.contains(key.run);
  const RunState& own = run->second.state;
  const bool is_ending = is_final(own.status) || (own.verdict && !own.verdict->setback);
  return !is_ending && !own.elements && key.number > latest_number(run->second);
}

// Returns, for each run, the jobs of the latest attempt that the nodes have.
std::map<RunId, FoundJobs> latest_found(const std::vector<const NodeState*>& nodes) {
  std::map<RunId, FoundJobs> runs;
  for (const NodeState* node : nodes) {
    for (const auto& [key, origin] : node->origins) {
      FoundJobs& jobs = runs[key.run];
      const int latest = jobs.empty() ? key.number : jobs.begin()->second.origin->key.number;
      if (key.number > latest) jobs.clear();
      if (key.number >= latest) jobs[key.job] = {node, &origin};
    }
  }
  return runs;
}

bool has_size(const RunSpec& spec, int jobs) {
  return spec.nodes <= jobs && jobs <= spec.max_nodes.value_or(spec.nodes);
}

bool can_adopt(const State& state, RunId id, const FoundJobs& jobs) {
  const auto run = state.runs.find(id);
  const int count = static_cast<int>(jobs.size());
  if (run != state.runs.end() && (!has_size(run->second.spec(), count) || run->second.submission->origin.pod))
    return false;
  std::set<const NodeState*> nodes;
  return std::ranges::all_of(jobs, [&](const auto& job) {
    const auto& [node, origin] = job.second;
    return job.first >= 0 && job.first < count && origin->provenance.jobs == count && nodes.insert(node).second &&
           can_satisfy(node->record.hardware, origin->provenance.grant);
  });
}

Run* parent_of(State& state, const Provenance& provenance) {
  const auto parent = provenance.parent ? state.runs.find(*provenance.parent) : state.runs.end();
  return parent == state.runs.end() ? nullptr : &parent->second;
}

// A service that is in the backup makes its own replicas. A replica that the service does not know would only hold
// GPUs.
bool is_unknown_replica(const State& state, RunId id, const FoundJobs& jobs) {
  const std::optional<RunId>& parent = jobs.begin()->second.origin->provenance.parent;
  return !state.runs.contains(id) && parent && state.runs.contains(*parent) && state.runs.at(*parent).state.serving;
}

// Makes up a submission for a run whose spec is lost. Its name gets no dots, so that it cannot be taken for the name of
// a child run, which a schedule in the backup may make again.
Submission submission_without_spec(const State& state, RunId id, const Provenance& provenance) {
  std::string name = printable(provenance.name);
  std::ranges::replace(name, '.', '-');
  const std::string project = printable(provenance.project);
  while (state.by_name.contains({project, name})) name += fmt::format("-{}", id);
  Submission submission{.name = name, .project = project, .user = printable(provenance.user)};
  const Grant& grant = provenance.grant;
  const int gpus = static_cast<int>(grant.devices.size());
  RunSpec& spec = submission.spec;
  spec.nodes = provenance.jobs;
  spec.max_duration = provenance.max_duration;
  if (provenance.master_decides) spec.stop_criteria = StopCriteria::master_done;
  // The job goes on taking snapshots, which are kept only for a run that has a checkpoint.
  if (provenance.checkpoint) spec.checkpoint = Checkpoint{.path = printable(*provenance.checkpoint)};
  spec.priority = 0;
  spec.preemptible = false;
  spec.resources = {CpuRequest{.count = {grant.cpus, grant.cpu_limit}}, Range<Bytes>{grant.memory, grant.memory_limit}};
  if (gpus > 0) spec.resources.gpu = GpuRequest{.count = {gpus, gpus}};
  submission.origin.adopted = true;
  return submission;
}

Run& make_run(State& state, RunId id, const Provenance& provenance, Time now) {
  Run* parent = parent_of(state, provenance);
  std::optional<Submission> submission;
  if (parent != nullptr && parent->submission->user == provenance.user && has_size(parent->spec(), provenance.jobs) &&
      parent->state.waits_for.empty())
    submission = adopt_child(state, *parent, provenance.element);
  if (!submission) submission = submission_without_spec(state, id, provenance);
  submission->id = id;
  submission->at = now;
  restore_run(state, {std::make_shared<const Submission>(std::move(*submission)), {.queued_at = now}, {}}, now);
  journal_of(state).new_runs.insert(id);
  return state.runs.at(id);
}

// Ends the run's attempts from the backup, which were over before its later attempt began. Any of them that is still on
// a node is a stray.
void end_earlier_attempts(State& state, Run& run, Time now) {
  for (Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    attempt.progress.ending = {.kind = ExitKind::interrupted, .at = now, .detail = "it was replaced after the backup"};
    mark_changed(state, run, attempt);
    state.scheduler.release(run.id(), attempt.key.job, now);
    state.nodes.at(attempt.node).attempts.erase(attempt.key);
  }
  if (const auto deadline = std::exchange(run.state.evicted_by, std::nullopt))
    state.run_timers.erase({*deadline, run.id()});
  run.state.verdict.reset();
  for (const Prerequisite& other : std::exchange(run.state.waits_for, {}))
    state.dependents.erase({other.run, run.id()});
  dequeue(state, run, now);
}

void adopt(State& state, RunId id, const FoundJobs& jobs, Time now) {
  const bool is_known = state.runs.contains(id);
  Run& run = is_known ? state.runs.at(id) : make_run(state, id, jobs.begin()->second.origin->provenance, now);
  if (!is_known) dequeue(state, run, now);
  run.state.status = Status::provisioning;
  run.state.reason.clear();
  run.state.queued_at = std::min(run.state.queued_at, now);
  run.jobs.clear();
  run.departures.clear();
  if (std::optional<Recovery>& recovery = run.state.recovery) {
    recovery->recent.clear();
    recovery->heals_until.reset();
  }
  std::vector<std::string> places;
  for (const auto& [rank, found] : jobs) {
    const Node& node = found.node->record;
    mark_changed(state, run,
                 run.jobs.emplace_back(Attempt{.key = found.origin->key,
                                               .node = node.name,
                                               .incarnation = node.incarnation,
                                               .grant = found.origin->provenance.grant,
                                               .assigned_at = now,
                                               .fleet = node.fleet,
                                               .leased = !run.submission->origin.adopted && found.origin->leased}));
    if (Attempt& adopted = run.jobs.back(); adopted.leased && found.origin->provenance.fenced) {
      adopted.fenced = true;
      mark_changed(state, run, adopted);
    }
    places.push_back(node.name);
  }
  restore_attempts(state, run, now);
  log_event(state, run, "run.adopted",
            fmt::format("attempt {} was found on {} after a restore", latest_number(run), listed(places)), now);
}

void leave_to_end(State& state, RunId id, const FoundJobs& jobs, Time now) {
  for (const auto& [rank, found] : jobs) {
    NodeState& node = state.nodes.at(found.node->record.name);
    node.record.left_to_end.push_back(found.origin->key);
    journal_of(state).nodes.insert(node.record.name);
    log_event(state, node, "node.unrecorded",
              fmt::format("attempt {} is not in the store, and is left to end", to_text(found.origin->key)), now);
  }
  // The run must finish, or its next attempt would run beside the one that is left to end.
  if (const auto run = state.runs.find(id); run != state.runs.end()) {
    finish(state, run->second, Status::terminated,
           fmt::format("it started again on {} after the backup, and is left to end there",
                       jobs.begin()->second.node->record.name),
           now);
  }
}

// Ends the attempts that the backup has on the node and that the node lacks. Their grants may cover the very hardware
// that an adopted job holds.
void write_off_missing(State& state, NodeState& node, Time now) {
  for (const AttemptKey& key : std::exchange(node.missing, {})) {
    if (!node.attempts.contains(key)) continue;
    write_off(state, *state.live_attempt(key), ExitKind::interrupted,
              fmt::format("{} no longer has it", node.record.name), now);
  }
}

void adopt_or_leave(State& state, const std::vector<const NodeState*>& nodes, Time now) {
  std::map<RunId, FoundJobs> runs = latest_found(nodes);
  // An administrator may have stopped a run since its attempt was noted.
  std::erase_if(runs, [&](const auto& entry) {
    return !is_unrecorded(state, entry.second.begin()->second.origin->key, {entry.first}) ||
           is_unknown_replica(state, entry.first, entry.second);
  });
  for (const auto& [id, jobs] : runs) {
    if (state.runs.contains(id)) end_earlier_attempts(state, state.runs.at(id), now);
  }
  std::vector<RunId> adopted;
  for (const auto& [id, jobs] : runs) {
    if (!can_adopt(state, id, jobs)) {
      leave_to_end(state, id, jobs, now);
      continue;
    }
    for (const auto& [rank, found] : jobs) write_off_missing(state, state.nodes.at(found.node->record.name), now);
    adopt(state, id, jobs, now);
    adopted.push_back(id);
  }
  // An array makes its next child only now that it knows which of its children it has.
  for (const RunId id : adopted) {
    if (const Run& run = state.runs.at(id); run.submission->origin.parent) on_child_placed(state, run, now);
  }
}

std::vector<const NodeState*> all_nodes(const State& state) {
  std::vector<const NodeState*> nodes;
  nodes.reserve(state.nodes.size());
  for (const auto& [name, node] : state.nodes) nodes.push_back(&node);
  return nodes;
}

}  // namespace

bool is_left_to_end(const Node& node, const AttemptKey& key) {
  return std::ranges::count(node.left_to_end, key) > 0;
}

void on_finished_while_paused(State& state, RunId id) {
  for (auto& [name, node] : state.nodes)
    node.origins.erase(node.origins.lower_bound({id, INT32_MIN, 0}),
                       node.origins.lower_bound({id.next(), INT32_MIN, 0}));
}

std::map<AttemptKey, UnrecordedAction> plan_unrecorded(const State& state) {
  std::map<AttemptKey, UnrecordedAction> plan;
  for (const auto& [name, node] : state.nodes) {
    for (const auto& [key, origin] : node.origins) plan[key] = UnrecordedAction::killed;
  }
  for (const auto& [id, jobs] : latest_found(all_nodes(state))) {
    if (!is_unrecorded(state, jobs.begin()->second.origin->key, {id}) || is_unknown_replica(state, id, jobs)) continue;
    const UnrecordedAction action =
        can_adopt(state, id, jobs) ? UnrecordedAction::adopted : UnrecordedAction::left_to_end;
    for (const auto& [rank, found] : jobs) plan[found.origin->key] = action;
  }
  return plan;
}

void note_unrecorded(State& state, NodeState& node, const Hello& hello, const std::set<RunId>& never_stored, Time now) {
  // The administrator who resumed the cluster has already decided about these attempts.
  const std::map<AttemptKey, AttemptOrigin> decided = std::exchange(node.origins, {});
  std::set<AttemptKey> reported;
  for (const AttemptReport& report : hello.attempts) reported.insert(report.key);
  if (std::erase_if(node.record.left_to_end, [&](const AttemptKey& key) { return !reported.contains(key); }) > 0)
    journal_of(state).nodes.insert(node.record.name);
  for (const AttemptKey& key : reported) {
    // An id that the server has yet to give out belongs to no run.
    const bool is_open = state.is_paused() || (!decided.contains(key) && key.run < state.next_run);
    if (is_open && key.run.is_set() && key.run <= kMaxRunId && key.number > 0 && key.number <= INT32_MAX / 2 &&
        !is_left_to_end(node.record, key) && is_unrecorded(state, key, never_stored))
      node.origins[key] = {key, {.jobs = 0}};
  }
  for (const AttemptOrigin& origin : hello.origins) {
    if (node.origins.contains(origin.key)) node.origins[origin.key] = origin;
  }
  if (state.is_paused()) return;
  if (!node.origins.empty()) {
    node.missing = node.attempts;
    std::erase_if(node.missing, [&](const AttemptKey& key) { return reported.contains(key); });
    adopt_or_leave(state, {&node}, now);
  }
  for (const AttemptReport& report : hello.attempts) {
    const bool is_new = decided.contains(report.key) || node.origins.contains(report.key);
    if (!is_new || !node.attempts.contains(report.key) || !report.progress.started_at) continue;
    Time& assigned_at = state.live_attempt(report.key)->assigned_at;
    assigned_at = std::min(assigned_at, std::max(*report.progress.started_at, now - kMaxUnrecordedAge));
  }
  node.origins.clear();
}

void keep_unrecorded(State& state, Time now) {
  adopt_or_leave(state, all_nodes(state), now);
}

}  // namespace inspan::control
