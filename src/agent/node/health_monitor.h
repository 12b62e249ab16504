// Schedules the node's health checks (health_checks.h), and sums up what they find.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/jobs/launch.h"
#include "agent/node/health_checks.h"
#include "base/net/loop.h"

namespace inspan::agent {

struct HealthSettings {
  // How long a disk, the container engine or a supervisor may fail to answer.
  Duration stall_timeout = std::chrono::seconds(30);
  std::optional<std::string> script;
  Duration script_timeout = std::chrono::minutes(1);
  Duration script_interval = std::chrono::minutes(5);  // The interval applies while the node is idle.
};

// The owner of the node's checks. The Agent calls it on the event loop. Each check runs on a thread of its own with a
// time limit, so a hung disk cannot hold up the loop.
class HealthMonitor {
 public:
  struct NodeContext {
    const HostInfo& host;
    std::string data_folder;
    std::vector<std::string> work_roots;
    std::function<int()> jobs;                          // Returns the number of running jobs.
    std::function<std::set<std::string>()> temp_roots;  // Returns the folders that hold those jobs' TMPDIRs.
    net::Callback on_change;
    std::function<void(const container::Engine&)> on_engine_found;
    std::function<decltype(agent::check_disks)> check_disks =
        agent::check_disks;  // Tests put a disk that hangs in its place.
  };

  HealthMonitor(net::Loop& loop, HealthSettings settings, NodeContext node);
  ~HealthMonitor();

  // Starts the checks that are due. Call it once a second; the first call starts all of them but the trial job.
  void tick();

  // Returns whether the first checks have answered.
  bool is_ready() const;

  void set_supervisor_fault(std::optional<std::string> cause);

  // Checks afresh whatever could have kept a job from starting, and passes the fault to `then` if there is one.
  void examine(bool in_container, bool with_trial, std::function<void(const std::optional<std::string>&)> then);

  // Does `examine` with a trial job, for the server. A thorough trial runs the health script first.
  void take_trial(bool is_thorough, std::function<void(const std::optional<std::string>&)> then);

  void on_job_ended();

  // Calls `then` once `disks_in_use` has new figures, or has had a second to get them.
  void read_disks(net::Callback then);

  // These two methods keep a job from starting while the health script runs, since the script may fail the node and may
  // be using the GPUs.
  bool is_script_running() const;
  void after_script(net::Callback then);

  std::optional<std::string> fault(bool in_container = false) const;
  std::optional<std::string> hung_disk() const;
  bool is_work_disk_healthy() const;
  std::vector<DiskReading> disks() const;  // Each file system is listed once.
  NodeHealth health() const;

  // Returns `disks` and also the disks that only hold jobs' TMPDIRs. Anybody can fill such a disk, so a full one does
  // not make the node unhealthy.
  std::vector<DiskReading> disks_in_use() const;

 private:
  class Check;

  std::unique_ptr<Check> make_check(const char* name, std::string subject, Duration timeout,
                                    std::function<std::function<CheckResult()>(const Check&)> make_work);
  std::function<CheckResult()> trial_work() const;
  std::vector<Check*> checks() const;

  net::Loop& loop_;
  HealthSettings settings_;
  NodeContext node_;
  std::shared_ptr<HealthScript> script_runner_;
  const char* script_reason_ = nullptr;  // What has asked for the script's next run, if anything has.
  std::optional<std::string> supervisor_fault_;
  std::unique_ptr<Check> data_;
  std::unique_ptr<Check> work_;  // This check and the rest are null where the node has no use for them.
  std::unique_ptr<Check> programs_;
  std::unique_ptr<Check> script_;
  std::unique_ptr<Check> trial_;
  std::unique_ptr<Check> engine_;
  std::unique_ptr<Check> temp_;  // This check only takes readings, and is not among the `checks`.
};

}  // namespace inspan::agent
