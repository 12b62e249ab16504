#include "core/control/runs/outcome.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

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
           ending.kind == ExitKind::disk_full || culprit_of(ending) != Culprit::job;
  };
  // An attempt that was given up may still be running, so its interruption outweighs another's failure to start.
  if (failure.kind == ExitKind::interrupted && blamed.kind == ExitKind::start_failed) return true;
  return !from_outside(blamed) && (from_outside(failure) || failure.at < blamed.at);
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
      return failed(ending.detail.empty() ? fmt::format("exited with code {}", ending.exit_code.value_or(-1))
                                          : ending.detail);
    case ExitKind::stopped:
      return Outcome{.status = Status::terminated, .reason = "stopped on its node"};
    case ExitKind::max_duration:
      return Outcome{.status = Status::terminated,
                     .reason = "reached its max_duration of " + to_text(spec.max_duration.value_or(Duration{}))};
    case ExitKind::out_of_memory:
      return failed(out_of_memory(attempt));
    case ExitKind::start_failed:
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
    if (!current->job || current->status != Status::failed || verdict->status != Status::failed ||
        !came_before(*ended.progress.ending, *run.jobs.at(*current->job).progress.ending)) {
      return current;
    }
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
    if (const std::optional<Outcome> timed_out = of_kind(ExitKind::max_duration)) return *timed_out;
  } else if (current.job || current.setback != RetryCause::error) {
    return current;
  }
  // An attempt that was given up on a lost node may still be running, so `retry` must decide whether it is replaced.
  return of_kind(ExitKind::interrupted).value_or(current);
}

std::optional<RetryStreak> extend_streak(const Run& run, RetryCause setback, Time now) {
  const std::optional<Retry>& retry = run.spec().retry;
  if (!retry || !(setback == RetryCause::error ? retry->on_error : retry->on_interruption)) return std::nullopt;

  // An attempt that lasted as long as the retry duration was no part of a crash loop. Without the floor, a job that
  // takes longer to crash than a short duration would be retried for ever.
  const Duration lasting = std::max<Duration>(retry->duration, 10min);
  const std::optional<RetryStreak>& streak = run.state.streak;
  if (!streak || now - run.jobs.front().assigned_at >= lasting) return RetryStreak{now, 1};
  // An interruption is not the job's fault, so it never uses up the retry duration.
  if (setback == RetryCause::interruption) return RetryStreak{now, streak->length + 1};
  if (now - streak->began >= retry->duration) return std::nullopt;
  return RetryStreak{streak->began, streak->length + 1};
}

Duration retry_backoff(const RetryStreak& streak) {
  constexpr std::array<Duration, 6> kWaits{15s, 30s, 1min, 2min, 5min, 10min};
  return kWaits.at(std::clamp<int>(streak.length, 1, kWaits.size()) - 1);
}

}  // namespace inspan::control
