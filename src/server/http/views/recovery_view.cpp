#include "server/http/views/recovery_view.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/os/system.h"
#include "server/http/views/run_view.h"

namespace inspan::server {
namespace {

api::AttemptView ended_attempt_view(const AttemptSummary& summary) {
  api::AttemptView view{.attempt = summary.attempt,
                        .nodes = summary.nodes,
                        .started_at = summary.started_at,
                        .finished_at = summary.ended_at,
                        .useful_ms = summary.useful,
                        .reason = printable_or_null(summary.reason)};
  if (summary.cause) view.cause = name_of(*summary.cause);
  // The job that was the first to reach a time limit, or to stop for an eviction, has not failed.
  const bool is_failure = summary.cause != RetryCause::timeout && summary.cause != RetryCause::eviction;
  if (summary.nodes > 1 && is_failure) view.failed_job = summary.job;
  return view;
}

// All of this attempt's time counts as useful, since none of its work has been lost so far.
api::AttemptView live_attempt_view(const Run& run) {
  api::AttemptView view{.attempt = run.jobs.front().key.number, .nodes = run.job_count()};
  Time started;
  for (const Attempt& job : run.jobs) {
    if (!job.progress.started_at) return view;
    started = std::max(started, *job.progress.started_at);
  }
  view.started_at = started;
  view.useful_ms = std::max(os::now() - started, Duration());
  return view;
}

// Returns which saved files the attempt was given, in the words of its notice.
std::optional<std::string> files_given_to(const Recovery& recovery, int attempt) {
  constexpr std::string_view kOpening = "it starts with ";
  const auto before = std::ranges::find(recovery.history, attempt - 1, &AttemptSummary::attempt);
  if (before == recovery.history.end()) return std::nullopt;
  return printable_or_null(before->handed_on.substr(before->handed_on.starts_with(kOpening) ? kOpening.size() : 0));
}

// Returns the job's snapshot in the state that the run keeps, which may be from an earlier attempt.
std::optional<Snapshot> kept_snapshot(const Run& run, int job) {
  if (!run.state.recovery || run.state.recovery->saved.empty() || run.state.purged_at) return std::nullopt;
  const std::vector<Snapshot>& kept = run.state.recovery->saved.front().jobs;
  const auto own = std::ranges::find(kept, job, &Snapshot::job);
  return own == kept.end() ? std::nullopt : std::optional(*own);
}

std::optional<Snapshot> last_snapshot(const Run& run, const Attempt& attempt) {
  const std::optional<Snapshot>& own = attempt.progress.snapshot;
  if (run.jobs.empty() || attempt.key.number != run.jobs.front().key.number) return own;
  // Once an attempt is over, its last snapshot may have been passed over for one that matches those of its peers.
  return attempt.live() && own ? own : kept_snapshot(run, attempt.key.job);
}

}  // namespace

void add_story(const Run& run, std::size_t max_attempts, api::RunView& view) {
  const std::optional<Recovery>& recovery = run.state.recovery;
  if (!recovery || recovery->history.empty()) return;
  const bool has_live_attempt = !is_final(run.state.status) && !run.jobs.empty() &&
                                run.jobs.front().key.number > recovery->history.back().attempt;
  const std::size_t ended = std::min(recovery->history.size(), max_attempts - (has_live_attempt ? 1 : 0));
  for (const AttemptSummary& summary : std::span(recovery->history).last(ended))
    view.attempts.push_back(ended_attempt_view(summary));
  const Duration so_far = has_live_attempt ? view.attempts.emplace_back(live_attempt_view(run)).useful_ms : Duration();
  for (api::AttemptView& attempt : view.attempts) attempt.started_with = files_given_to(*recovery, attempt.attempt);
  view.running_ms = recovery->running + so_far;
  view.useful_ms = recovery->useful + so_far;
}

std::optional<std::string> time_limit_warning(const RunSpec& spec) {
  if (!spec.checkpoint || !spec.max_duration || !spec.retry || spec.retry->on_timeout) return std::nullopt;
  return fmt::format(
      "this run ends for good at its max_duration of {}, since its `retry` does not cover `timeout`; to have it go on "
      "from its checkpoint, write `retry: {{on_events: [{}{}{}timeout]}}`",
      to_text(*spec.max_duration), spec.retry->on_no_capacity ? "no-capacity, " : "",
      spec.retry->on_interruption ? "interruption, " : "", spec.retry->on_error ? "error, " : "");
}

void add_last_save(const Run& run, const Attempt& attempt, api::JobView& view) {
  view.save_problem = printable_or_null(attempt.progress.save_problem);
  const std::optional<Snapshot> snapshot = last_snapshot(run, attempt);
  if (!snapshot || snapshot->bundle.empty()) return;
  view.saved_bytes = snapshot->size;
  view.saved_at = snapshot->checked_at;
}

}  // namespace inspan::server
