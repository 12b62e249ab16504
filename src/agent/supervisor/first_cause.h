// Keeps what is known of a job's first failure, and puts it in the job's exit status. The server compares the exit
// statuses of a gang's jobs to name the cause of the run's failure (core/control/runs/outcome.cpp).
#pragma once

#include <optional>
#include <string>

#include "agent/supervisor/log_capture.h"
#include "agent/supervisor/rank_watch.h"
#include "base/os/system.h"
#include "core/model/attempt.h"
#include "core/model/recovery.h"

namespace inspan::supervisor {

class FirstCause {
 public:
  FirstCause(const RankWatch& ranks, LogCapture& capture) : ranks_(ranks), capture_(capture) {}

  // Notes what the log says now, before the other ranks add their complaints.
  void on_rank_failed();

  // Notes whether the job had already failed by itself. Whatever fails from now on may be an effect of the stop.
  void on_stop(StopCause cause);

  // Completes the exit status of a job whose processes have ended, and whose output has been read.
  void amend(ExitStatus& ending, os::Steady::time_point ended_at) const;

 private:
  const RankWatch& ranks_;
  LogCapture& capture_;
  bool had_lost_peer_ = false;
  std::optional<StopCause> stop_cause_;
  std::optional<RankFailure> failure_before_stop_;
  std::optional<LogCapture::Exception> exception_before_stop_;
};

}  // namespace inspan::supervisor
