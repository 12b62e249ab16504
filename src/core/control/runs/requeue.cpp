#include "core/control/runs/requeue.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/nodes/suspicion.h"
#include "core/control/recovery/healing.h"
#include "core/control/recovery/history.h"
#include "core/control/recovery/snapshots.h"
#include "core/control/runs/barring.h"
#include "core/control/runs/failed_starts.h"
#include "core/control/runs/outcome.h"
#include "core/control/runs/runs.h"
#include "core/policy/gang_fence.h"

namespace inspan::control {
namespace {

// A program that itself brings GPUs down, or fills disks, must not work its way through the cluster.
constexpr int kMaxGpuFaults = 2;

// Puts the run back in the queue, from `earliest` on.
void requeue(State& state, Run& run, const Outcome& verdict, Time earliest, Time now) {
  if (run.kind() == RunKind::task || run.kind() == RunKind::dev_environment) add_to_history(run, verdict);
  run.state.status = Status::pending;
  run.state.reason = verdict.reason;
  run.state.verdict.reset();
  run.state.queued_at = std::max(run.state.queued_at, earliest);  // See `delay_next_attempt`.
  if (run.state.recovery && std::exchange(run.state.recovery->awaits_fence, false))
    run.state.queued_at = std::max(run.state.queued_at, now + kFenceWait);
  begin_healing(state, run, verdict, now);
  enqueue(state, run, now);
  judge_nodes_of_gang(state, run, verdict, now);
}

void finish_with(State& state, Run& run, const Outcome& verdict, Time now) {
  if (policy_of(run).is_supervised())
    run.state.exit_code = run.jobs.at(verdict.job.value_or(0)).progress.ending->exit_code;
  if (run.jobs.size() > 1 && verdict.status == Status::failed) run.state.failed_job = verdict.failed_job();
  if (run.state.recovery && !run.state.recovery->history.empty()) add_to_history(run, verdict);
  finish(state, run, verdict.status, verdict.reason, now);
  judge_nodes_of_gang(state, run, verdict, now);
}

}  // namespace

void finish_or_requeue(State& state, Run& run, Time now) {
  if (const auto deadline = std::exchange(run.state.evicted_by, std::nullopt))
    state.run_timers.erase({*deadline, run.id()});
  run.state.warning.clear();
  run.inspection.reset();
  const std::size_t saved_states = run.state.recovery ? run.state.recovery->saved.size() : 0;
  settle_snapshots(state, run);
  Outcome verdict = final_outcome(run);
  // Only a state that has been dropped makes the next try a different one.
  if (verdict.setback == RetryCause::snapshot &&
      (!run.state.recovery || run.state.recovery->saved.size() >= saved_states))
    verdict.setback = RetryCause::error;
  forbid_retry_if_barred(run, verdict);
  const bool has_run =
      std::ranges::any_of(run.jobs, [](const Attempt& job) { return job.progress.started_at.has_value(); });
  if (verdict.setback == RetryCause::hardware && has_run && ++run.state.gpu_faults > kMaxGpuFaults) {
    const bool is_disk = verdict.job && run.jobs.at(*verdict.job).progress.ending->kind == ExitKind::disk_full;
    verdict = {Status::failed, verdict.job,
               fmt::format("{}; not tried again, since {} have failed under it {} times", verdict.reason,
                           is_disk ? "nodes" : "GPUs", run.state.gpu_faults)};
  }
  if (verdict.setback == RetryCause::node) verdict = judge_failed_start(state, run, std::move(verdict));
  const KindPolicy& policy = policy_of(run);
  if (is_blameless(verdict)) {
    policy.on_requeued(run);
    if (verdict.setback == RetryCause::eviction) ++run.state.evictions;
    log_event(state, run, "run.requeued",
              verdict.setback == RetryCause::eviction ? "back in the queue" : verdict.reason + "; back in the queue",
              now);
    return requeue(state, run, verdict, now, now);
  }
  const auto streak = verdict.setback ? extend_streak(run, *verdict.setback, now) : std::nullopt;
  const std::optional<Duration> wait = policy.retry_delay(state, run, verdict, streak, now);
  if (!wait) return finish_with(state, run, verdict, now);
  run.state.streak = streak;
  if (verdict.job && verdict.setback != RetryCause::timeout && policy.avoids_failed_node(run))
    avoid_node(run, run.jobs.at(*verdict.job).node);
  requeue(state, run, verdict, now + *wait, now);
  const Duration left = run.state.queued_at - now;
  log_event(state, run, "run.retrying",
            fmt::format("{}; trying again {}", verdict.reason, left > Duration() ? "in " + to_text(left) : "at once"),
            now);
}

}  // namespace inspan::control
