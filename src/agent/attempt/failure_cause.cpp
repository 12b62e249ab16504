#include "agent/attempt/failure_cause.h"

namespace inspan::agent {
namespace {

// A cause explains a failure for this long, because NCCL waits ten minutes for a rank that has died.
constexpr Duration kMaxCauseAge = std::chrono::minutes(15);

}  // namespace

bool should_replace(const attempt::FailureCause& failure_cause, const std::optional<attempt::FailureCause>& before) {
  const bool stands = before && before->kind != ExitKind::exited && failure_cause.at - before->at < kMaxCauseAge;
  return !stands || (failure_cause.kind != ExitKind::exited && before->kind != ExitKind::over_share);
}

void amend_exit_status(const LocalAttempt& attempt, Progress& progress) {
  ExitStatus& ending = *progress.ending;
  if (ending.kind == ExitKind::exited && ending.exit_code == 0) return;
  const std::optional<attempt::FailureCause>& failure_cause = attempt.failure_cause;
  if (!failure_cause) return;
  const bool explains = ending.kind == ExitKind::exited && ending.at - failure_cause->at < kMaxCauseAge;
  if (failure_cause->kind == ExitKind::over_share || (explains && failure_cause->kind == ExitKind::gpu_error)) {
    ending.kind = failure_cause->kind;
    ending.detail = failure_cause->detail;
  } else if (explains) {
    progress.notices.push_back(failure_cause->detail);
  }
}

}  // namespace inspan::agent
