#include "core/control/runs/delivery.h"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "core/control/journal.h"
#include "core/control/nodes/gpus.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/outcome.h"

namespace inspan::control {
namespace {

// A rented machine must not bill for ever for a delivery that is stuck.
constexpr Duration kMaxRentedWait = std::chrono::hours(24);
constexpr std::string_view kRentWarning = "what it cannot deliver from its rented machine";

// Trims an early exit status. The full one follows as the `ending`, and the server validates only that.
ExitStatus bounded(ExitStatus exit) {
  constexpr std::size_t kMaxText = 1000;
  exit.used.reset();
  exit.detail.resize(std::min(exit.detail.size(), kMaxText));
  if (exit.outputs && exit.outputs->size() > kMaxText) exit.outputs.reset();
  return exit;
}

// Returns the run as it would be if every delivery were over.
Run as_if_delivered(Run run) {
  for (Attempt& job : run.jobs) {
    if (!job.live() || !job.progress.exit) continue;
    job.progress.ending = job.progress.exit;
    job.grant = granted_to(job);
  }
  return run;
}

void release_grant(State& state, Attempt& attempt, Time now) {
  // A machine that serves a single job must get no other.
  if (const auto& lease = state.nodes.at(attempt.node).record.hardware.lease; lease && lease->single_job) return;
  attempt.released_grant = std::exchange(attempt.grant, {});
  state.scheduler.release(attempt.key.run, attempt.key.job, now);
}

// Stops the run's other jobs if this exit decides its outcome. They would otherwise hold their GPUs, waiting for a peer
// that is gone.
void stop_peers(State& state, Run& run, const Attempt& exited, Time now) {
  if (run.jobs.size() == 1 || run.state.verdict || !exited.progress.started_at) return;
  const Run delivered = as_if_delivered(run);
  run.state.verdict = outcome_after(delivered, delivered.jobs.at(exited.key.job));
  if (!run.state.verdict) return;
  run.state.verdict->awaits_delivery = true;
  // The outcome is already set, so this call only stops the jobs.
  interrupt(state, run, "", RetryCause::error, now);
}

void abandon(State& state, const Run& run, Attempt& attempt, const std::string& why, Time now) {
  const std::string cause = fmt::format("{} before they had left node {}", why, attempt.node);
  Progress last = attempt.progress;
  ExitStatus& ending = last.ending.emplace(*last.exit);
  if (last.log_is_stuck) attempt.log_loss = cause;
  if (ending.outputs == kUndeliveredOutputs) {
    ending.outputs.reset();
    attempt.outputs_loss = cause;
    if (ending.kind == ExitKind::exited && ending.exit_code == 0) {
      ending.kind = ExitKind::outputs_lost;
      ending.detail = "its outputs were not saved: " + cause;
    }
  }
  log_event(
      state, run, "run.abandoned",
      fmt::format("gave up the log and outputs that job {} had yet to deliver from {}", attempt.key.job, attempt.node),
      now);
  on_progress(state, attempt, last, now);
}

// Warns of a stuck delivery on a rented machine, and abandons it after `kMaxRentedWait`. No timer is needed, since the
// cause that the node reports changes every hour.
void limit_rented_wait(State& state, Run& run, Attempt& attempt, Time now) {
  if (!attempt.live() || !state.nodes.at(attempt.node).record.hardware.lease) return;
  const bool has_warned = run.state.warning.starts_with(kRentWarning);
  if (attempt.progress.held_up.empty()) {
    if (has_warned) run.state.warning.clear();
  } else if (has_warned && now - attempt.progress.exit->at >= kMaxRentedWait) {
    abandon(state, run, attempt, fmt::format("its rented machine had waited for {}", to_text(kMaxRentedWait)), now);
  } else if (!has_warned) {
    run.state.warning = fmt::format("{} is given up {} after its job's end", kRentWarning, to_text(kMaxRentedWait));
    log_event(state, run, "run.stuck", run.state.warning, now);
  }
}

}  // namespace

void on_exit(State& state, Attempt& attempt, const ExitStatus& exit, Time now) {
  Run& run = state.runs.at(attempt.key.run);
  // Such a failure may be a GPU's. That is judged at the `ending` and from the grant, so the exit is ignored until
  // then.
  const bool is_in_doubt =
      run.jobs.size() > 1 && !run.state.verdict && exit.exit_code != 0 && gpu_outage_of(state, run);
  if (is_in_doubt && !attempt.progress.exit) return;
  const std::optional<ExitStatus> known = std::exchange(attempt.progress.exit, bounded(exit));
  const bool is_first_report = !known;
  if (known) attempt.progress.exit->at = known->at;
  if (is_first_report) release_grant(state, attempt, now);
  mark_changed(state, run, attempt);
  if (is_first_report) stop_peers(state, run, attempt, now);
  limit_rented_wait(state, run, attempt, now);
  abandon_stuck_deliveries(state, run, now);
}

bool end_delivery(Attempt& attempt) {
  // An attempt that is written off later still ran only until its exit.
  if (const auto exit = std::exchange(attempt.progress.exit, std::nullopt)) attempt.progress.ending->at = exit->at;
  if (!attempt.released_grant) return true;
  attempt.grant = *std::exchange(attempt.released_grant, std::nullopt);
  return false;
}

std::optional<Outcome> outcome_with_exits(const Run& run, const Attempt& ended) {
  const std::optional<Outcome>& current = run.state.verdict;
  if (!current || !current->awaits_delivery) return outcome_after(run, ended);
  Run delivered = as_if_delivered(run);
  if (*current->job != ended.key.job) return outcome_after(delivered, ended);
  // The job's `ending` can say more than its exit did, as when its outputs have been lost since.
  delivered.state.verdict.reset();
  std::optional<Outcome> verdict = outcome_after(delivered, ended);
  if (!verdict) verdict = current;
  if (!current->setback) verdict->setback.reset();
  verdict->awaits_delivery = false;
  return verdict;
}

void abandon_stuck_deliveries(State& state, Run& run, Time now) {
  if (!run.state.abort_requested) return;
  for (Attempt& attempt : run.jobs) {
    if (!attempt.live() || !attempt.progress.exit) continue;
    if (!attempt.progress.held_up.empty() || !state.nodes.at(attempt.node).connected)
      abandon(state, run, attempt, "the run was aborted", now);
  }
}

}  // namespace inspan::control
