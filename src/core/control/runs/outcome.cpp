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
bool came_before(const Ending& failure, const Ending& blamed) {
  const auto from_outside = [](const Ending& ending) {
    return ending.kind == EndKind::interrupted || ending.kind == EndKind::gpu_error ||
           ending.kind == EndKind::disk_full || culprit_of(ending) != Culprit::job;
  };
  // An attempt that was given up may still be running, so its interruption outweighs another's failure to start.
  if (failure.kind == EndKind::interrupted && blamed.kind == EndKind::start_failed) return true;
  return !from_outside(blamed) && (from_outside(failure) || failure.at < blamed.at);
}

}  // namespace

Culprit culprit_of(const Ending& ending) {
  if (ending.kind != EndKind::start_failed) return Culprit::job;
  if (ending.culprit) return *ending.culprit;
  // An older agent names no culprit, but its message identifies the commonest faults of a node.
  const bool is_nodes = ending.detail.starts_with("the node could not start it") ||
                        ending.detail.find("No space left on device") != std::string::npos;
  return is_nodes ? Culprit::node : Culprit::job;
}

std::optional<Verdict> verdict_of(const RunSpec& spec, const Attempt& attempt) {
  const Ending& ending = *attempt.progress.ending;
  const auto failed = [](std::string reason, Setback setback = Setback::error) {
    return Verdict{.status = Status::failed, .reason = std::move(reason), .setback = setback};
  };
  switch (ending.kind) {
    case EndKind::exited:
      if (ending.exit_code == 0) return std::nullopt;
      return failed(ending.detail.empty() ? fmt::format("exited with code {}", ending.exit_code.value_or(-1))
                                          : ending.detail);
    case EndKind::stopped:
      return Verdict{.status = Status::terminated, .reason = "stopped on its node"};
    case EndKind::max_duration:
      return Verdict{.status = Status::terminated,
                     .reason = "reached its max_duration of " + to_text(spec.max_duration.value_or(Duration{}))};
    case EndKind::out_of_memory:
      return failed(out_of_memory(attempt));
    case EndKind::start_failed:
      return failed(ending.detail, culprit_of(ending) == Culprit::job ? Setback::error : Setback::node);
    case EndKind::over_disk:
    case EndKind::over_share:
      return failed(ending.detail);
    case EndKind::disk_full:
    case EndKind::gpu_error:
      return failed(ending.detail, Setback::hardware);
    case EndKind::outputs_lost:
      return Verdict{.status = Status::failed, .reason = ending.detail};
    case EndKind::interrupted:
      return failed("interrupted: " + ending.detail, Setback::interruption);
  }
  return std::nullopt;
}

std::optional<Verdict> verdict_after(const Run& run, const Attempt& ended) {
  const std::optional<Verdict>& standing = run.state.verdict;
  std::optional<Verdict> verdict = verdict_of(run.spec(), ended);
  if (!verdict && ended.key.job == 0 && run.jobs.size() > 1 && run.spec().stop_criteria == StopCriteria::master_done) {
    // A worker that failed after the master had finished did so for want of the master, whichever was reported first.
    const Ending* blamed = standing && standing->job ? &*run.jobs.at(*standing->job).progress.ending : nullptr;
    if (!standing ||
        (blamed != nullptr && blamed->kind == EndKind::exited && blamed->at >= ended.progress.ending->at)) {
      return Verdict{.status = Status::done, .job = 0};
    }
  }
  if (!verdict) return standing;
  if (standing) {
    if (!standing->job || standing->status != Status::failed || verdict->status != Status::failed ||
        !came_before(*ended.progress.ending, *run.jobs.at(*standing->job).progress.ending)) {
      return standing;
    }
    // A stop has already ruled out another try.
    if (!standing->setback) verdict->setback.reset();
  }
  verdict->job = ended.key.job;
  if (run.jobs.size() > 1) {
    verdict->reason = fmt::format("job {} on {}: {}", ended.key.job, ended.node, verdict->reason);
  }
  return verdict;
}

Verdict final_verdict(const Run& run) {
  Verdict standing = run.state.verdict.value_or(Verdict{.status = Status::done});
  const auto of_kind = [&](EndKind kind) {
    const auto job = std::ranges::find(run.jobs, kind, [](const Attempt& each) { return each.progress.ending->kind; });
    return job == run.jobs.end() ? std::nullopt : verdict_of(run.spec(), *job);
  };
  if (is_blameless(standing)) {
    const auto succeeded = [&](const Attempt& job) { return !verdict_of(run.spec(), job); };
    const bool master_decides = run.spec().stop_criteria == StopCriteria::master_done;
    if (master_decides ? succeeded(run.jobs.front()) : std::ranges::all_of(run.jobs, succeeded))
      return {.status = Status::done};
    if (const std::optional<Verdict> timed_out = of_kind(EndKind::max_duration)) return *timed_out;
  } else if (standing.job || standing.setback != Setback::error) {
    return standing;
  }
  // An attempt that was given up on a lost node may still be running, so `retry` must decide whether it is replaced.
  return of_kind(EndKind::interrupted).value_or(standing);
}

std::optional<Streak> extend_streak(const Run& run, Setback setback, Time now) {
  const std::optional<Retry>& retry = run.spec().retry;
  if (!retry || !(setback == Setback::error ? retry->on_error : retry->on_interruption)) return std::nullopt;

  // An attempt that lasted as long as the retry duration was no part of a crash loop. Without the floor, a job that
  // takes longer to crash than a short duration would be retried for ever.
  const Duration lasting = std::max<Duration>(retry->duration, 10min);
  const std::optional<Streak>& streak = run.state.streak;
  if (!streak || now - run.jobs.front().assigned_at >= lasting) return Streak{now, 1};
  // An interruption is not the job's fault, so it never uses up the retry duration.
  if (setback == Setback::interruption) return Streak{now, streak->length + 1};
  if (now - streak->began >= retry->duration) return std::nullopt;
  return Streak{streak->began, streak->length + 1};
}

Duration wait_before_retry(const Streak& streak) {
  constexpr std::array<Duration, 6> kWaits{15s, 30s, 1min, 2min, 5min, 10min};
  return kWaits.at(std::clamp<int>(streak.length, 1, kWaits.size()) - 1);
}

}  // namespace inspan::control
