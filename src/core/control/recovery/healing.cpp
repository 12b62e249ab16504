#include "core/control/recovery/healing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/control/recovery/snapshots.h"
#include "core/control/runs/delivery.h"
#include "core/control/runs/failed_starts.h"
#include "core/control/runs/outcome.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// A run that keeps crashing, and so must wait longer than this, holds nothing meanwhile.
constexpr Duration kLongestHealingBackoff = 1min;

bool is_fault(const Outcome& verdict) {
  return verdict.setback && verdict.setback != RetryCause::eviction && verdict.setback != RetryCause::timeout;
}

bool is_healing(const Run& run) {
  return run.state.status == Status::pending && run.state.recovery && run.state.recovery->heals_until;
}

bool is_about_to_heal(const Run& run) {
  const std::optional<Outcome>& verdict = run.state.verdict;
  if (!verdict || !is_fault(*verdict) || run.state.evicted_by) return false;
  // A crash may yet turn out to be the effect of a peer's death, which the retry of a fenced gang covers.
  return is_blameless(*verdict) || retry_covers(run.spec(), *verdict->setback) || run.jobs.front().fenced;
}

// Returns until when the run's nodes are held for it, if they are.
std::optional<Time> hold_end(const Run& run) {
  if (is_healing(run)) return run.state.claim ? std::nullopt : run.state.recovery->heals_until;
  if (!is_about_to_heal(run)) return std::nullopt;
  // A job that cannot deliver its log, or whose node is silent, must not keep the others' nodes idle for ever.
  Time end = Time::max();
  for (const Attempt& job : run.jobs) {
    const std::optional<ExitStatus>& exit = job.live() ? job.progress.exit : job.progress.ending;
    if (exit && !exit->is_success()) end = std::min(end, exit->at + kHoldLength);
  }
  return end;
}

// Returns whether the job's end shows that its place on the node is of no more use.
bool has_bad_place(const Attempt& job) {
  const std::optional<ExitStatus>& ending = job.progress.ending;
  return ending && (ending->kind == ExitKind::gpu_error || ending->kind == ExitKind::disk_full ||
                    culprit_of(*ending) != Culprit::job);
}

bool is_avoided(const Run& run, const Attempt& job) {
  return run.state.status == Status::pending && std::ranges::count(run.state.avoided_nodes, job.node) > 0;
}

bool is_worth_holding(const State& state, const Run& run, const Attempt& job) {
  const auto node = state.nodes.find(job.node);
  return node != state.nodes.end() && !node->second.reclaimed && !has_bad_place(job) && !is_avoided(run, job);
}

}  // namespace

bool heals(const Run& run) {
  return run.kind() == RunKind::task && (run.spec().is_gang() || run.spec().checkpoint || run.spec().spares > 0);
}

void begin_healing(State& state, Run& run, const Outcome& verdict, Time now) {
  if (!heals(run)) return;
  // A node that has served this attempt is no longer suspect, whatever happened there before.
  for (const Attempt& job : run.jobs) {
    if (job.progress.started_at) std::erase(run.state.avoided_nodes, job.node);
  }
  const bool keeps_crashing = verdict.setback == RetryCause::error && run.state.streak && run.state.streak->crashes > 1;
  if (const std::optional<int> job = verdict.failed_job(); job && keeps_crashing)
    avoid_node(run, run.jobs.at(*job).node);
  if (!is_fault(verdict) || run.state.queued_at > now + kLongestHealingBackoff) return;
  state.recovery_timers.emplace(recovery_of(run).heals_until.emplace(now + kHoldLength), run.id());
}

bool has_recovery_wishes(const Run& run) {
  return run.state.status == Status::pending && !run.jobs.empty() &&
         (heals(run) || !snapshot_bundles(run.state).empty());
}

void add_recovery_wishes(const Run& run, scheduler::Demand& demand) {
  if (!has_recovery_wishes(run)) return;
  if (is_healing(run)) demand.healing = run.id();
  for (const Attempt& job : run.jobs) {
    const bool filled_disk = job.progress.ending->kind == ExitKind::disk_full;
    demand.preferred.push_back(is_avoided(run, job) || filled_disk ? "" : job.node);
  }
}

void update_hold(State& state, const Run& run, Time now) {
  if (!heals(run)) return;
  const std::optional<Time> end = hold_end(run);
  if (!end || *end <= now) return state.scheduler.drop_hold(run.id());
  if (*end != Time::max()) state.recovery_timers.emplace(*end, run.id());
  std::vector<Placement> places;
  places.reserve(run.jobs.size());
  for (const Attempt& job : run.jobs)
    places.push_back({is_worth_holding(state, run, job) ? job.node : "", granted_to(job), job.seat});
  state.scheduler.hold(scheduler::Request::of(*run.submission), places);
}

}  // namespace inspan::control
