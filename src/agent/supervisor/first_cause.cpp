#include "agent/supervisor/first_cause.h"

#include <algorithm>

#include "base/text/text.h"

namespace inspan::supervisor {
namespace {

// A program can take this long from its last exception to its exit, mostly to release its GPUs.
constexpr Duration kMaxTimeToExit = std::chrono::seconds(10);

}  // namespace

void FirstCause::on_rank_failed() {
  capture_.copy();
  had_lost_peer_ = capture_.mentions_lost_peer();
}

void FirstCause::on_stop(StopCause cause) {
  stop_cause_ = cause;
  failure_before_stop_ = ranks_.first_failure();
  if (cause != StopCause::peer_failed) return;
  capture_.copy();
  const std::optional<LogCapture::Exception> exception = capture_.final_exception();
  if (exception && os::Steady::now() - exception->at < kMaxTimeToExit) exception_before_stop_ = exception;
}

void FirstCause::amend(ExitStatus& ending, os::Steady::time_point ended_at) const {
  const auto before_end = [&](os::Steady::time_point time) {
    return std::max(Duration(), std::chrono::ceil<Duration>(ended_at - time));
  };
  const std::optional<RankFailure>& failure = stop_cause_ ? failure_before_stop_ : ranks_.first_failure();
  const bool is_unfinished = failure && failure->exit_code() == kUnfinishedExitCode;
  // A peer that failed for want of this job may have been quicker to exit, and so have had this job stopped.
  const bool was_failing = stop_cause_ == StopCause::peer_failed &&
                           ((failure && failure->is_final) || (exception_before_stop_ && ending.exit_code != 0));
  if (was_failing && ending.kind == ExitKind::stopped) ending.kind = ExitKind::exited;
  if (ending.kind != ExitKind::exited || (ending.exit_code == 0 && !was_failing)) return;

  if (failure) {
    ending.failed_before = before_end(failure->at);
    ending.lost_peer = had_lost_peer_ && !is_unfinished;
    if (was_failing || is_unfinished) ending.exit_code = failure->exit_code();
    ending.detail = ending.exit_code == failure->exit_code()
                        ? failure->text()
                        : fmt::format("exited with code {} after {}", ending.exit_code.value_or(-1), failure->text());
  } else if (was_failing) {
    ending.failed_before = before_end(exception_before_stop_->at);
    ending.detail = "failed with " + excerpt(exception_before_stop_->line);
  } else {
    ending.lost_peer = ending.exit_code != kUnfinishedExitCode && capture_.mentions_lost_peer();
  }
}

}  // namespace inspan::supervisor
