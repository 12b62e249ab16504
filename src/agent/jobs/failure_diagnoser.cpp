#include "agent/jobs/failure_diagnoser.h"

#include <optional>
#include <string>
#include <utility>

#include "agent/attempt/failure_cause.h"

namespace inspan::agent {

bool FailureDiagnoser::needs_checks(const LocalAttempt& attempt) {
  const ExitStatus& ending = *attempt.progress.ending;
  const bool has_failed = ending.kind == ExitKind::exited && ending.exit_code != 0;
  return ending.kind == ExitKind::start_failed || (has_failed && !attempt.record.pod);
}

void FailureDiagnoser::diagnose(const LocalAttempt& attempt, const Done& done) {
  if (!needs_checks(attempt)) return done(amended(attempt, attempt.progress));
  if (attempt.progress.ending->kind == ExitKind::start_failed) return diagnose_failed_start(attempt, done);
  diagnose_failed_job(attempt, done);
}

// Runs the node's health checks. The server thus hears of a fault no later than of the failure that the fault explains.
void FailureDiagnoser::diagnose_failed_start(const LocalAttempt& attempt, const Done& done) {
  health_.examine(attempt.record.engine.has_value(), attempt.progress.ending->culprit == Culprit::node,
                  [this, &attempt, done](const std::optional<std::string>& fault) {
                    Progress progress = attempt.progress;
                    if (fault) progress.ending->culprit = Culprit::node;
                    done(amended(attempt, std::move(progress)));
                  });
}

// Checks the job's GPUs for errors, and then whether a disk is full.
void FailureDiagnoser::diagnose_failed_job(const LocalAttempt& attempt, const Done& done) {
  const auto conclude = [this, &attempt, done] { done(amended(attempt, attempt.progress)); };
  const auto examine_disks = [this, conclude] {
    health_.read_disks([this, conclude] { reclaimer_.examine(health_.disks_in_use(), conclude); });
  };
  attempt.record.devices.empty() ? examine_disks() : gpus_.examine(attempt, examine_disks);
}

Progress FailureDiagnoser::amended(const LocalAttempt& attempt, Progress progress) const {
  if (!attempt.record.pod) amend_exit_status(attempt, progress);
  reclaimer_.amend_exit_status(attempt.key, progress);
  return progress;
}

}  // namespace inspan::agent
