#include "core/control/runs/outcome.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/control/recovery/healing.h"
#include "core/control/recovery/snapshots.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

std::string out_of_memory(const Attempt& attempt) {
  const std::optional<Sample>& used = attempt.progress.ending->used;
  const std::optional<Bytes>& limit = attempt.grant.memory_limit;
  const std::optional<Bytes> peak = used && used->memory ? std::optional(Bytes{used->memory->peak}) : std::nullopt;
  const std::string peak_text = peak ? to_text(*peak) : "unknown";
  // If the peak is well under the job's own limit, it was the node that ran out of memory.
  if (limit && (!peak || *peak * 10 >= *limit * 8)) {
    return fmt::format("out of memory: limit {}, peak {}", to_text(*limit), peak_text);
  }
  return fmt::format("out of memory: the node ran out; reserved {}, {}, peak {}", to_text(attempt.grant.memory),
                     limit ? "limit " + to_text(*limit) : "no limit", peak_text);
}

// Returns whether `failure` is a likelier root cause than `blamed`. Nodes report in any order, so the first failure
// that is reported need not be the cause. An interruption is dated only when it is found out, long after the other jobs
// crashed for want of their peer.
bool came_before(const ExitStatus& failure, const ExitStatus& blamed) {
  const auto from_outside = [](const ExitStatus& ending) {
    return ending.kind == ExitKind::interrupted || ending.kind == ExitKind::gpu_error ||
           ending.kind == ExitKind::disk_full || culprit_of(ending) != Culprit::job ||
           (ending.kind == ExitKind::start_failed && ending.unreadable_snapshot);
  };
  // An attempt that was given up may still be running, so its interruption outweighs another's failure to start.
  if (failure.kind == ExitKind::interrupted && blamed.kind == ExitKind::start_failed) return true;
  if (from_outside(blamed) || from_outside(failure)) return !from_outside(blamed);
  // A job that names a broken connection to a peer is an effect, even if it was quicker to exit than that peer.
  return std::pair(failure.lost_peer, failure.failed_at()) < std::pair(blamed.lost_peer, blamed.failed_at());
}

// Returns whether the job's outcome takes the place of the one that the run has so far.
bool supersedes(const Run& run, const Attempt& ended, const Outcome& verdict, const Outcome& current) {
  if (!current.job || current.status != Status::failed) return false;
  const ExitStatus& blamed = *run.jobs.at(*current.job).progress.ending;
  // Jobs reach their time limits moments apart, and the later ones crash for want of the first.
  if (ended.progress.ending->kind == ExitKind::max_duration) return blamed.kind == ExitKind::exited;
  return verdict.status == Status::failed && came_before(*ended.progress.ending, blamed);
}

// Returns whether the attempt ran for a while and saved new work, which shows that it was no part of a crash loop.
bool has_made_progress(const Run& run, Time now) {
  const std::optional<Recovery>& recovery = run.state.recovery;
  return now - run.jobs.front().assigned_at >= 10min && run.spec().checkpoint && recovery && !recovery->saved.empty() &&
         std::ranges::any_of(recovery->saved.front().jobs, [&](const Snapshot& snapshot) {
           return snapshot.changed_at > run.jobs.front().assigned_at + 5min;
         });
}

}  // namespace

Culprit culprit_of(const ExitStatus& ending) {
  if (ending.kind != ExitKind::start_failed) return Culprit::job;
  if (ending.culprit) return *ending.culprit;
  // An older agent names no culprit, but its message identifies the commonest faults of a node.
  const bool is_nodes = ending.detail.starts_with("the node could not start it") ||
                        ending.detail.find("No space left on device") != std::string::npos;
  return is_nodes ? Culprit::node : Culprit::job;
}

std::optional<Outcome> outcome_of(const RunSpec& spec, const Attempt& attempt) {
  const ExitStatus& ending = *attempt.progress.ending;
  const auto failed = [](std::string reason, RetryCause setback = RetryCause::error) {
    return Outcome{.status = Status::failed, .reason = std::move(reason), .setback = setback};
  };
  switch (ending.kind) {
    case ExitKind::exited:
      if (ending.exit_code == 0) return std::nullopt;
      if (ending.exit_code == kUnfinishedExitCode && !spec.service)
        return failed("exited with code 75, which means saved but not finished", RetryCause::timeout);
      return failed(ending.detail.empty() ? fmt::format("exited with code {}", ending.exit_code.value_or(-1))
                                          : ending.detail);
    case ExitKind::stopped:
      return Outcome{.status = Status::terminated, .reason = "stopped on its node"};
    case ExitKind::max_duration:
      return Outcome{.status = Status::terminated,
                     .reason = "reached its max_duration of " + to_text(spec.max_duration.value_or(Duration{})),
                     .setback = spec.service ? std::nullopt : std::optional(RetryCause::timeout)};
    case ExitKind::out_of_memory:
      return failed(out_of_memory(attempt));
    case ExitKind::start_failed:
      if (ending.unreadable_snapshot) return failed(ending.detail, RetryCause::snapshot);
      return failed(ending.detail, culprit_of(ending) == Culprit::job ? RetryCause::error : RetryCause::node);
    case ExitKind::over_disk:
    case ExitKind::over_share:
      return failed(ending.detail);
    case ExitKind::disk_full:
    case ExitKind::gpu_error:
      return failed(ending.detail, RetryCause::hardware);
    case ExitKind::outputs_lost:
      return Outcome{.status = Status::failed, .reason = ending.detail};
    case ExitKind::interrupted:
      return failed("interrupted: " + ending.detail, RetryCause::interruption);
  }
  return std::nullopt;
}

std::optional<Outcome> outcome_after(const Run& run, const Attempt& ended) {
  const std::optional<Outcome>& current = run.state.verdict;
  std::optional<Outcome> verdict = outcome_of(run.spec(), ended);
  if (!verdict && ended.key.job == 0 && run.jobs.size() > 1 && run.spec().stop_criteria == StopCriteria::master_done) {
    // A worker that failed after the master had finished did so for want of the master, whichever was reported first.
    const ExitStatus* blamed = current && current->job ? &*run.jobs.at(*current->job).progress.ending : nullptr;
    if (!current ||
        (blamed != nullptr && blamed->kind == ExitKind::exited && blamed->at >= ended.progress.ending->at)) {
      return Outcome{.status = Status::done, .job = 0};
    }
  }
  if (!verdict) return current;
  if (current) {
    if (!supersedes(run, ended, *verdict, *current)) return current;
    // A stop has already ruled out another try.
    if (!current->setback) verdict->setback.reset();
  }
  verdict->job = ended.key.job;
  if (run.jobs.size() > 1) {
    verdict->reason = fmt::format("job {} on {}: {}", ended.key.job, ended.node, verdict->reason);
  }
  return verdict;
}

Outcome final_outcome(const Run& run) {
  Outcome current = run.state.verdict.value_or(Outcome{.status = Status::done});
  const auto of_kind = [&](ExitKind kind) {
    const auto job = std::ranges::find(run.jobs, kind, [](const Attempt& each) { return each.progress.ending->kind; });
    return job == run.jobs.end() ? std::nullopt : outcome_of(run.spec(), *job);
  };
  if (is_blameless(current)) {
    const auto succeeded = [&](const Attempt& job) { return !outcome_of(run.spec(), job); };
    const bool master_decides = run.spec().stop_criteria == StopCriteria::master_done;
    if (master_decides ? succeeded(run.jobs.front()) : std::ranges::all_of(run.jobs, succeeded))
      return {.status = Status::done};
    current = of_kind(ExitKind::max_duration).value_or(current);
  }
  if (current.setback == RetryCause::timeout) {
    if (!retry_covers(run.spec(), RetryCause::timeout)) return current;
  } else if (!is_blameless(current) && (current.job || current.setback != RetryCause::error)) {
    return current;
  }
  // An attempt that was given up on a lost node may still be running, so `retry` must decide whether it is replaced.
  return of_kind(ExitKind::interrupted).value_or(current);
}

std::optional<RetryStreak> extend_streak(const Run& run, RetryCause setback, Time now) {
  const std::optional<Retry>& retry = run.spec().retry;
  if (!retry_covers(run.spec(), setback)) return std::nullopt;
  if (setback == RetryCause::timeout) return RetryStreak{now};
  const int crashes = setback == RetryCause::error ? 1 : 0;

  // An attempt that lasted as long as the retry duration was no part of a crash loop. Without the floor, a job that
  // takes longer to crash than a short duration would be retried for ever.
  const Duration lasting = std::max<Duration>(retry->duration, 10min);
  const std::optional<RetryStreak>& streak = run.state.streak;
  if (!streak || streak->length == 0 || now - run.jobs.front().assigned_at >= lasting || has_made_progress(run, now))
    return RetryStreak{now, 1, crashes};
  // An interruption is not the job's fault, so it never uses up the retry duration.
  if (setback == RetryCause::interruption) return RetryStreak{now, streak->length + 1, streak->crashes};
  if (now - streak->began >= retry->duration) return std::nullopt;
  return RetryStreak{streak->began, streak->length + 1, streak->crashes + 1};
}

bool retry_covers(const RunSpec& spec, RetryCause setback) {
  const std::optional<Retry>& retry = spec.retry;
  if (!retry) return false;
  if (setback == RetryCause::timeout) return retry->on_timeout;
  return setback == RetryCause::error ? retry->on_error : retry->on_interruption;
}

bool count_attempt(Run& run, Outcome& verdict) {
  if (verdict.setback == RetryCause::interruption) return true;
  const int most = run.spec().retry->max_attempts.value_or(kDefaultMaxAttempts);
  if (++recovery_of(run).counted_attempts < most) return true;
  verdict.status = Status::failed;
  verdict.reason += fmt::format("; not tried again, since retry.max_attempts allows {}", counted(most, "attempt"));
  return false;
}

Duration task_backoff(const Run& run, RetryCause setback, const RetryStreak& streak) {
  // Past this many, the interruptions are probably the job's own doing, as when it brings its node down.
  constexpr int kPromptInterruptions = 10;
  if (setback == RetryCause::timeout) return {};
  if (!heals(run)) return retry_backoff(streak);
  const int waits = setback == RetryCause::error ? streak.crashes - 1 : streak.length - kPromptInterruptions;
  return waits > 0 ? retry_backoff({.length = waits}) : Duration();
}

Duration retry_backoff(const RetryStreak& streak) {
  constexpr std::array<Duration, 6> kWaits{15s, 30s, 1min, 2min, 5min, 10min};
  return kWaits.at(std::clamp<int>(streak.length, 1, kWaits.size()) - 1);
}

}  // namespace inspan::control
