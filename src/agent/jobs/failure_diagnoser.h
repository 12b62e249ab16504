// Looks on the node for the cause of an attempt's failure: a failing health check, a GPU error or a full disk. The
// supervisor cannot know of these when it writes the exit status, and the server needs them to decide on a retry.
#pragma once

#include <functional>

#include "agent/attempt/local_attempt.h"
#include "agent/disk/disk_reclaimer.h"
#include "agent/gpu_watch/watch.h"
#include "agent/node/health_monitor.h"

namespace inspan::agent {

// The Agent owns the diagnoser, and calls it on the event loop.
class FailureDiagnoser {
 public:
  using Done = std::function<void(Progress)>;

  FailureDiagnoser(HealthMonitor& health, GpuWatch& gpus, DiskReclaimer& reclaimer)
      : health_(health), gpus_(gpus), reclaimer_(reclaimer) {}

  // Returns whether the attempt has ended in a way that calls for fresh checks of the node, which take time.
  static bool needs_checks(const LocalAttempt& attempt);

  // Passes the attempt's progress to `done`, with the exit status amended by what the node knows. That happens at once
  // unless the attempt `needs_checks`. The attempt must have an exit status, and must stay valid until then.
  void diagnose(const LocalAttempt& attempt, const Done& done);

 private:
  void diagnose_failed_start(const LocalAttempt& attempt, const Done& done);
  void diagnose_failed_job(const LocalAttempt& attempt, const Done& done);
  Progress amended(const LocalAttempt& attempt, Progress progress) const;

  HealthMonitor& health_;
  GpuWatch& gpus_;
  DiskReclaimer& reclaimer_;
};

}  // namespace inspan::agent
