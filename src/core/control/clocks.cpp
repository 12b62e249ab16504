#include "core/control/clocks.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "base/text/cron.h"
#include "base/types/wall_clock.h"
#include "core/control/journal.h"
#include "core/control/nodes/leases.h"
#include "core/control/recovery/healing.h"
#include "core/control/runs/outcome.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// A node's times are left as they are if they are off by no more than this.
constexpr Duration kMaxClockSkew = 2s;

// No lease and no call to a backend takes longer than this, unless an administrator has gone out of their way.
constexpr Duration kMaxPlausibleWait = 24h;

// Returns whether the run's times shift with the clock. A schedule's do not, since it goes by the time of day. After a
// short step the runs in the queue are left alone too, since they can be many.
bool moves_with_clock(const State& state, const Run& run, Duration step, Time now) {
  if (!run.spec().schedule.empty() || is_final(run.state.status)) return false;
  if (std::chrono::abs(step) >= WallClock::kMinJump || run.state.evicted_by) return true;
  const bool is_queued = run.state.status == Status::pending && state.scheduler.runs().contains(run.id());
  return !is_queued && run.state.queued_at > now - step;
}

void move_waits(State& state, Duration step, Time now) {
  std::set<RunId> moved;
  for (const auto& [due, id] : std::exchange(state.recovery_timers, {})) state.recovery_timers.emplace(due + step, id);
  for (auto& [id, run] : state.runs) {
    for (auto& [job, left_at] : run.departures) left_at += step;
    if (run.inspection) run.inspection->until += step;
    if (run.state.recovery && run.state.recovery->heals_until) {
      *run.state.recovery->heals_until += step;
      mark_changed(state, run);
    }
    if (!moves_with_clock(state, run, step, now)) continue;
    moved.insert(id);
    run.state.queued_at += step;
    if (run.state.evicted_by) *run.state.evicted_by += step;
    if (run.state.streak) run.state.streak->began += step;
    mark_changed(state, run);
  }
  for (const auto& [due, id] : std::exchange(state.run_timers, {}))
    state.run_timers.emplace(moved.contains(id) ? due + step : due, id);
}

// Returns the latest time at which the run can rightly be due in the queue.
Time latest_due(const Run& run, const Settings& settings, Time now) {
  if (!run.spec().schedule.empty()) return next_firing(run.spec().schedule, now).value_or(Time::max());
  const auto may_hold_lease = [](const Attempt& job) {
    return job.leased && !job.live() && job.progress.ending->kind == ExitKind::interrupted;
  };
  if (std::ranges::any_of(run.jobs, may_hold_lease)) {
    const Duration longest = std::max(settings.lost_after, wait_for_lease(settings.lease_over_restart));
    return run.state.queued_at <= now + kMaxPlausibleWait ? Time::max() : now + longest;
  }
  const bool waits_to_retry = run.state.status == Status::pending && !run.jobs.empty();
  return waits_to_retry ? now + retry_backoff({.length = INT32_MAX}) : now;
}

}  // namespace

void on_clock_step(State& state, Duration step, Time now) {
  for (auto& [name, node] : state.nodes) {
    if (state.node_timers.erase({node.lost_at, name}) > 0) state.node_timers.emplace(node.lost_at + step, name);
    for (Time* time : {&node.lost_at, &node.leases_end, &node.silent_since, &node.disconnected_at}) *time += step;
    if (node.idle_since) *node.idle_since += step;
    if (node.record.suspected_until) {
      *node.record.suspected_until += step;
      journal_of(state).nodes.insert(name);
    }
  }
  for (auto& [id, instance] : state.cloud.instances) {
    instance.stage_since += step;
    if (step > Duration() && instance.record.doubt_until <= now - step) continue;
    instance.record.doubt_until += step;
    state.cloud.changed_instances.insert(id);
  }
  move_waits(state, step, now);
  if (std::chrono::abs(step) < WallClock::kMinJump) return;
  journal_of(state).signals.clock_jumped = true;
  journal_of(state).events.push_back(
      {.time = now,
       .kind = "cluster.clock_jumped",
       .message = fmt::format("the server's clock was set {} by {}", step > Duration() ? "forward" : "back",
                              to_text(std::chrono::abs(step)))});
}

bool clamp_future_times(Run& run, const Settings& settings, Time now) {
  bool clamped = false;
  const auto clamp_to = [&](Time& time, Time latest) {
    if (time - WallClock::kMinJump < latest) return;
    time = latest;
    clamped = true;
  };
  RunState& own = run.state;
  // Most runs are due already, and finding a schedule's next firing takes a while.
  if (own.queued_at > now) clamp_to(own.queued_at, latest_due(run, settings, now));
  if (own.evicted_by) clamp_to(*own.evicted_by, now + settings.eviction_grace);
  if (own.streak) clamp_to(own.streak->began, now);
  if (own.recovery && own.recovery->heals_until) clamp_to(*own.recovery->heals_until, now + kHoldLength);
  if (own.claim) clamp_to(own.claim->at, now);
  for (Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    clamp_to(attempt.assigned_at, now);
    if (attempt.progress.started_at) clamp_to(*attempt.progress.started_at, now);
  }
  return clamped;
}

bool clamp_future_times(Instance& instance, Time now) {
  if (instance.doubt_until <= now + kMaxPlausibleWait) return false;
  instance.doubt_until = now + 1h;
  instance.requested_at = std::min(instance.requested_at, now);
  return true;
}

Progress correct_clock_skew(Progress progress, const Attempt& attempt, Time now) {
  const auto lies_after = [&](Time time, Time earliest) {
    return earliest - kMaxClockSkew <= time && time <= now + kMaxClockSkew;
  };
  const std::optional<Time> said_start = progress.started_at;
  std::optional<ExitStatus>& ending = progress.ending ? progress.ending : progress.exit;
  // A clock that is merely offset still measures the attempt's duration correctly, so the duration is kept.
  const Duration lasted = said_start && ending ? ending->at - *said_start : Duration();
  const bool is_off = said_start && !lies_after(*said_start, attempt.assigned_at);
  if (attempt.progress.started_at) {
    progress.started_at = attempt.progress.started_at;
  } else if (is_off) {
    progress.started_at = std::max(attempt.assigned_at, now - std::max(lasted, Duration()));
  }
  // A gang's snapshots are matched by their times, so those must all be on one clock.
  if (progress.snapshot && said_start) {
    progress.snapshot->changed_at += *progress.started_at - *said_start;
    progress.snapshot->checked_at += *progress.started_at - *said_start;
  }
  if (!ending) return progress;
  Time& end = ending->at;
  if (is_off) end = *progress.started_at + lasted;
  if (lasted < Duration() || !lies_after(end, attempt.assigned_at))
    end = std::max(now, progress.started_at.value_or(now));
  if (ending->used) ending->used->time = std::min(ending->used->time, end + kMaxClockSkew);
  return progress;
}

}  // namespace inspan::control
