// The thread that checks running jobs against the rules on idle GPUs, on progress and on inactivity.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "base/os/mailbox.h"
#include "core/control/runs/idle_detector.h"
#include "core/model/changes.h"
#include "server/engine/engine.h"
#include "server/store/database.h"
#include "server/workers/log_writer.h"

namespace inspan::server {

// Feeds samples, log lengths and users' presence to one control::IdleDetector for each run that a rule applies to, and
// posts the findings to the engine.
class IdleMonitor {
 public:
  // `sample_interval` returns how often agents now send their samples.
  IdleMonitor(Engine& engine, const LogWriter& logs, std::function<Duration()> sample_interval, store::Database samples)
      : engine_(engine), logs_(logs), sample_interval_(std::move(sample_interval)), samples_(std::move(samples)) {}
  ~IdleMonitor() { stop(); }
  IdleMonitor(const IdleMonitor&) = delete;
  IdleMonitor& operator=(const IdleMonitor&) = delete;

  // Starts the thread. Call it once the engine exists.
  void start();
  void stop();

  // Starts, renews or ends the monitoring of the runs that a commit has changed. Call it on the engine's thread.
  void on_committed(const control::State& state, const control::StepResult& step);

  // Returns a handle that marks the run as in use for as long as it is held. Any thread may call it.
  std::shared_ptr<void> presence_at(RunId run);

 private:
  struct MonitoredRun {
    control::IdleDetector detector;
    Time due;
  };

  void update_run(const control::State& state, RunId id);
  void check_run(MonitoredRun& monitored, Time now);
  void run();

  Engine& engine_;
  const LogWriter& logs_;
  std::function<Duration()> sample_interval_;
  store::Database samples_;
  std::set<RunId> monitored_ids_;  // Only the engine's thread uses this. The next two belong to the monitor's thread.
  std::map<RunId, MonitoredRun> monitored_runs_;
  std::multimap<RunId, std::weak_ptr<void>> present_;
  os::Mailbox<std::function<void()>> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
