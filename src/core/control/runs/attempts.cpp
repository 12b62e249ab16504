#include "core/control/runs/attempts.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"
#include "base/types/result.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/nodes/gpus.h"
#include "core/control/nodes/health.h"
#include "core/control/nodes/leases.h"
#include "core/control/nodes/nodes.h"
#include "core/control/recovery/gang_fence.h"
#include "core/control/recovery/hangs.h"
#include "core/control/recovery/snapshots.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/delivery.h"
#include "core/control/runs/failed_starts.h"
#include "core/control/runs/imex.h"
#include "core/control/runs/outcome.h"
#include "core/control/runs/requeue.h"
#include "core/control/runs/runs.h"
#include "core/control/runs/terminal_runs.h"

namespace inspan::control {
namespace {

void end_attempt(State& state, Run& run, Attempt& attempt, ExitStatus ending, Time now) {
  apply_terminal_exit(run, attempt, ending);
  // An attempt that was killed for a GPU's fault records that fault, whatever its own exit status says.
  const std::optional<Outcome>& verdict = run.state.verdict;
  if (verdict && verdict->setback == RetryCause::hardware && attempt.want == DesiredState::kill &&
      ending.exit_code != 0 && ending.kind <= ExitKind::stopped) {
    ending.kind = ExitKind::gpu_error;
    ending.detail = verdict->reason;
  }
  // The attempt keeps a copy of the reason, since the run's own is cleared when the run is tried again.
  if (verdict && verdict->setback && !verdict->job && ending.kind == ExitKind::stopped) ending.detail = verdict->reason;
  attempt.progress.ending = std::move(ending);
  attempt.progress.held_up.clear();
  attempt.progress.log_is_stuck = false;
  attempt.progress.unreachable.clear();
  note_departure(run, attempt, now);
  if (end_delivery(attempt)) state.scheduler.release(run.id(), attempt.key.job, now);
  mark_changed(state, run, attempt);
  NodeState& node = state.nodes.at(attempt.node);
  node.attempts.erase(attempt.key);
  node.last_run = run.id();
  update_probation(state, run, attempt);
  if (const auto& lease = node.record.hardware.lease; lease && lease->single_job) {
    node.record.spent = node.retiring = true;
    journal_of(state).nodes.insert(node.record.name);
    update_schedulability(state, node, now);
  }
  note_failed_start(state, run, attempt, now);
  run.state.verdict = outcome_with_exits(run, attempt);
  if (run.state.verdict) run.state.reason = run.state.verdict->reason;
}

ExitStatus synthetic_exit(ExitKind kind, std::string detail, Time now) {
  return {.kind = kind, .at = now, .detail = std::move(detail)};
}

StopCause stop_cause_of(const Run& run) {
  const Outcome& verdict = *run.state.verdict;
  if (run.jobs.size() == 1 || !verdict.setback || verdict.setback == RetryCause::eviction) return StopCause::ordinary;
  if (verdict.setback == RetryCause::timeout) return StopCause::peer_paused;
  // With a cloud's notice, every job is still there to save the run's work.
  const bool is_notice = verdict.setback == RetryCause::interruption && !verdict.failed_job();
  return is_notice ? StopCause::ordinary : StopCause::peer_failed;
}

// Tells every live attempt to stop. An attempt on a lost node cannot answer, and is killed if that node returns.
void stop_live_attempts(State& state, Run& run, DesiredState want, Time now) {
  run.state.status = Status::terminating;
  run.state.reason = run.state.verdict->reason;
  mark_changed(state, run);
  for (Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    if (attempt.held) {
      end_attempt(state, run, attempt, synthetic_exit(ExitKind::stopped, "", now), now);
    } else if (may_write_off(run, attempt, state.nodes.at(attempt.node))) {
      end_attempt(state, run, attempt,
                  synthetic_exit(ExitKind::interrupted, fmt::format("node {} was lost", attempt.node), now), now);
    } else if (attempt.want < want) {
      attempt.want = want;
      attempt.stop_cause = stop_cause_of(run);
      mark_changed(state, run, attempt);
      queue_order(state, attempt.node, {attempt.key, want, attempt.stop_cause});
    }
  }
  if (run.jobs.front().fenced) state.recovery_timers.emplace(now, run.id());
}

void terminate_run(State& state, Run& run, DesiredState want, Time now) {
  stop_live_attempts(state, run, want, now);
  if (std::ranges::none_of(run.jobs, &Attempt::live)) finish_or_requeue(state, run, now);
}

void on_ended(State& state, Attempt& attempt, ExitStatus ending, Time now) {
  Run& run = state.runs.at(attempt.key.run);
  // A job whose peer is stuck on a silent GPU fails first, when its collective times out.
  if (!run.state.verdict && run.jobs.size() > 1 && ending.kind == ExitKind::exited && ending.exit_code != 0) {
    if (const std::optional<std::string> trouble = gpu_outage_of(state, run)) {
      ending.kind = ExitKind::gpu_error;
      ending.detail = *trouble;
    }
  }
  end_attempt(state, run, attempt, std::move(ending), now);
  if (run.state.verdict) stop_live_attempts(state, run, DesiredState::stop, now);
  if (std::ranges::none_of(run.jobs, &Attempt::live)) finish_or_requeue(state, run, now);
}

std::string describe(const Attempt& attempt) {
  std::vector<std::string> gpus;
  gpus.reserve(attempt.grant.devices.size());
  for (const DeviceGrant& device : attempt.grant.devices) gpus.push_back(std::to_string(device.index));
  return attempt.node + (gpus.empty() ? "" : fmt::format(" (GPU {})", joined(gpus, ",")));
}

bool starts_later(const RunSpec& spec, std::size_t jobs, int job) {
  return jobs > 1 && spec.startup_order == (job == 0 ? StartupOrder::workers_first : StartupOrder::master_first);
}

void release_held(State& state, Run& run) {
  const auto ready = [](const Attempt& job) { return job.held || job.progress.started_at || !job.live(); };
  if (run.state.verdict || !std::ranges::all_of(run.jobs, ready)) return;
  for (Attempt& attempt : run.jobs) {
    if (!std::exchange(attempt.held, false)) continue;
    attempt.incarnation = state.nodes.at(attempt.node).record.incarnation;
    mark_changed(state, run, attempt);
    queue_order(state, attempt.node, {attempt.key, DesiredState::run});
  }
}

void allocate_ports(State& state, const Run& run, bool has_peers, Attempt& attempt) {
  // The search does not start at the lowest free port, since a port that was just in use may linger, and two agents may
  // share a machine.
  std::uint64_t seed = (run.id().value() * 131 + attempt.key.number) * 16 + attempt.key.job * 2;
  for (const char letter : attempt.incarnation) seed = seed * 31 + static_cast<unsigned char>(letter);
  Grant& grant = attempt.grant;
  const auto add = [&](std::uint64_t from) {
    const std::optional<int> port = state.scheduler.add_port(run.id(), attempt.key.job, from);
    if (port) grant.ports.push_back(*port);
    return port;
  };
  if (attempt.key.job == 0) grant.master_port = add(seed);
  if (has_peers) grant.peer_port = add(seed + 1);
}

}  // namespace

void restore_attempts(State& state, const Run& run, Time now) {
  using scheduler::Phase;
  if (const std::optional<Nomination>& claim = run.state.claim) {
    return state.scheduler.restore_run(request_of(run), {claim->placements.begin(), claim->placements.end()},
                                       Phase::nominated, claim->at, now);
  }
  if (std::ranges::none_of(run.jobs, &Attempt::live)) return;
  std::vector<std::optional<Placement>> jobs(run.jobs.size());
  Time started = run.jobs.front().assigned_at;
  for (const Attempt& attempt : run.jobs) {
    started = std::max(started, attempt.progress.started_at.value_or(started));
    if (!attempt.live()) continue;
    if (!attempt.released_grant) jobs[attempt.key.job] = {attempt.node, attempt.grant, attempt.seat};
    state.nodes.at(attempt.node).attempts.insert(attempt.key);
  }
  if (run.state.evicted_by) state.run_timers.emplace(*run.state.evicted_by, run.id());
  if (std::ranges::none_of(jobs, &std::optional<Placement>::has_value)) return;
  state.scheduler.restore_run(scheduler::Request::of(*run.submission), jobs,
                              run.state.evicted_by ? Phase::leaving : Phase::running, run.jobs.front().assigned_at,
                              now);
  state.scheduler.on_started(run.id(), std::min(started, now));
}

void assign(State& state, Run& run, std::vector<Placement> placements, Time now) {
  dequeue(state, run, now);
  const int number = run.jobs.empty() ? 1 : run.jobs.front().key.number + 1;
  run.state.status = Status::provisioning;
  run.state.reason.clear();
  run.jobs.clear();
  if (run.state.recovery) run.state.recovery->heals_until.reset();
  std::vector<std::string> places;
  for (Placement& placement : placements) {
    NodeState& node = state.nodes.at(placement.node);
    Attempt& attempt = run.jobs.emplace_back(Attempt{.key = {run.id(), static_cast<int>(run.jobs.size()), number},
                                                     .node = placement.node,
                                                     .incarnation = node.record.incarnation,
                                                     .grant = std::move(placement.grant),
                                                     .assigned_at = now,
                                                     .seat = std::move(placement.seat),
                                                     .fleet = node.record.fleet});
    attempt.leased = gets_lease(run, node.record);
    attempt.held = starts_later(run.spec(), placements.size(), attempt.key.job);
    if (policy_of(run).is_supervised()) allocate_ports(state, run, placements.size() > 1, attempt);
    node.attempts.insert(attempt.key);
    mark_changed(state, run, attempt);
    if (!attempt.held) queue_order(state, attempt.node, {attempt.key, DesiredState::run});
    places.push_back(describe(attempt));
  }
  set_fences(state, run);
  allocate_imex_channel(state, run);
  log_event(state, run, "run.placed", fmt::format("attempt {} placed on {}", number, listed(places)), now);
  if (run.submission->origin.parent) on_child_placed(state, run, now);
}

void on_progress(State& state, Attempt& attempt, const Progress& progress, Time now) {
  // A node knows nothing of a held attempt, whatever it says.
  if (attempt.held || progress == attempt.progress) return;
  Run& run = state.runs.at(attempt.key.run);
  const bool has_just_started = progress.started_at && !attempt.progress.started_at;
  const Progress known = std::exchange(attempt.progress, progress);
  attempt.progress.ending.reset();
  // An agent that has restarted reports some of what the server knows only after a moment.
  attempt.progress.exit = known.exit;
  if (known.started_at) attempt.progress.started_at = known.started_at;
  if (!progress.snapshot) attempt.progress.snapshot = known.snapshot;
  attempt.progress.left_gang |= known.left_gang;
  mark_changed(state, run, attempt);
  if (attempt.progress.snapshot != known.snapshot) on_snapshot(state, run, attempt, *attempt.progress.snapshot);
  if (attempt.progress.save_problem != known.save_problem && !progress.save_problem.empty())
    log_event(state, run, "run.not_saved", printable(progress.save_problem), now);
  if (has_just_started) note_start(state, run, attempt, now);
  const auto started = [](const Attempt& job) { return job.progress.started_at.has_value(); };
  if (run.state.status == Status::provisioning && std::ranges::all_of(run.jobs, started)) {
    run.state.status = Status::running;
    state.scheduler.on_started(run.id(), now);
    log_event(state, run, "run.running", "started", now);
  }
  if (progress.ending) on_ended(state, attempt, *progress.ending, now);
  if (progress.exit && !progress.ending) on_exit(state, attempt, *progress.exit, now);
  if (run.state.status == Status::provisioning) release_held(state, run);
  note_departure(run, attempt, now);
  if (attempt.fenced) state.recovery_timers.emplace(now, run.id());
  review_hang(state, run, now);
}

void write_off(State& state, Attempt& attempt, ExitKind kind, std::string detail, Time now) {
  on_ended(state, attempt, synthetic_exit(kind, std::move(detail), now), now);
}

void evict(State& state, Run& run, const Run& other, Time now) {
  const std::string reason =
      "evicted for " + namer_for_project(run.submission->project)(scheduler::Request::of(*other.submission));
  log_event(state, run, "run.evicted", reason, now);
  // A run that is ending anyway keeps its outcome, and only gets the deadline.
  if (!run.state.verdict)
    run.state.verdict = Outcome{.status = Status::terminated, .reason = reason, .setback = RetryCause::eviction};
  run.state.evicted_by = now + state.settings.eviction_grace;
  state.run_timers.emplace(*run.state.evicted_by, run.id());
  terminate_run(state, run, DesiredState::stop, now);
}

void on_gpu_fault(State& state, Attempt& attempt, const std::string& reason, Time now) {
  Run& run = state.runs.at(attempt.key.run);
  // A peer may have crashed because of the fault, and been reported first.
  if (std::optional<Outcome>& verdict = run.state.verdict; !verdict || verdict->setback == RetryCause::error)
    verdict = Outcome{.status = Status::terminated, .reason = reason, .setback = RetryCause::hardware};
  stop_live_attempts(state, run, DesiredState::stop, now);
  if (attempt.live()) {
    attempt.want = DesiredState::kill;
    mark_changed(state, run, attempt);
    queue_order(state, attempt.node, {attempt.key, DesiredState::kill});
  }
  if (std::ranges::none_of(run.jobs, &Attempt::live)) finish_or_requeue(state, run, now);
}

void interrupt(State& state, Run& run, const std::string& reason, RetryCause setback, Time now) {
  // A cause that `retry` has to cover counts as a failure.
  const Status status = is_blameless({.setback = setback}) ? Status::terminated : Status::failed;
  if (!run.state.verdict) run.state.verdict = Outcome{.status = status, .reason = reason, .setback = setback};
  terminate_run(state, run, DesiredState::stop, now);
}

void end_grace_period(State& state, Run& run, Time now) {
  terminate_run(state, run, DesiredState::kill, now);
}

void stop_attempts(State& state, Run& run, DesiredState want, const std::string& reason, Time now) {
  policy_of(run).on_stopped(run);
  // A failure that is already ending the run stays its cause, but the run is not tried again.
  if (!run.state.verdict || is_blameless(*run.state.verdict))
    run.state.verdict = Outcome{.status = Status::terminated, .reason = reason};
  run.state.verdict->setback.reset();
  terminate_run(state, run, want, now);
  abandon_stuck_deliveries(state, run, now);
}

}  // namespace inspan::control
