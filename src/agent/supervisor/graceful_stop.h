// Carries out a job's stop, from the order until it is time for SIGKILL. attempt/stop_plan.h says who gets the signal.
// This file says when the signal goes out and how long the job has after it, which depends on the StopCause.
#pragma once

#include <optional>

#include "agent/attempt/runtime.h"
#include "agent/attempt/stop_plan.h"
#include "agent/supervisor/activity_meter.h"
#include "base/os/system.h"
#include "core/model/recovery.h"

namespace inspan::supervisor {

// The deadlines of one stop. It reads no clock and no process.
class GracePeriod {
 public:
  using TimePoint = os::Steady::time_point;

  // `length` is the job's `stop_duration`. The signal is not put off beyond `time_limit`, the job's own.
  GracePeriod(StopCause cause, std::optional<Duration> length, TimePoint now, TimePoint time_limit);

  void observe(JobActivity activity, TimePoint now);

  // Moves every deadline by the time for which the job was frozen, and so could not save.
  void postpone(Duration frozen_for);

  bool has_begun() const { return began_at_.has_value(); }  // The signal is due.

  // Returns whether the programs have let so much of the period pass, and are so idle, that they are not saving.
  bool is_unheeded(TimePoint now) const;

  TimePoint ends_at() const;

 private:
  StopCause cause_;
  std::optional<Duration> length_;
  TimePoint ordered_at_;
  TimePoint begins_by_;
  std::optional<TimePoint> began_at_;
  std::optional<TimePoint> wrote_at_;
  TimePoint computed_at_;
};

// One stop of a job. The supervisor's poll loop drives it.
class GracefulStop {
 public:
  GracefulStop(const attempt::Job& job, attempt::Runtime& runtime, StopCause cause, os::Steady::time_point time_limit);

  // Looks at the job's processes if `wake_at` has come, and sends the signals that are due. `output` is the log's size.
  void advance(Bytes output);

  void on_main_process_ended();
  void postpone(Duration frozen_for) { grace_.postpone(frozen_for); }

  os::Steady::time_point wake_at() const { return wake_at_; }
  os::Steady::time_point kill_at() const { return grace_.ends_at(); }

 private:
  attempt::Runtime& runtime_;
  attempt::StopPlan plan_;
  GracePeriod grace_;
  ActivityMeter meter_;
  os::Steady::time_point ordered_at_ = os::Steady::now();
  os::Steady::time_point wake_at_ = ordered_at_;
  os::Steady::time_point next_sample_at_ = ordered_at_;
};

}  // namespace inspan::supervisor
