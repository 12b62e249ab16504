// Decides when the node's checks run, each on a thread of its own and with a time limit, and sums up what they find.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/jobs/job.h"
#include "agent/node/health_checks.h"
#include "base/net/loop.h"

namespace inspan::agent {

struct HealthSettings {
  Duration stall_timeout = std::chrono::seconds(30);  // For a disk, the container engine and a supervisor.
  std::optional<std::string> script;
  Duration script_timeout = std::chrono::minutes(1);
  Duration script_interval = std::chrono::minutes(5);  // While the node is idle.
};

class HealthMonitor {
 public:
  struct Node {
    const Host& host;
    std::string data_folder;
    std::vector<std::string> work_roots;
    std::function<int()> jobs;                          // The number of those that run.
    std::function<std::set<std::string>()> temp_roots;  // Where those have their TMPDIRs.
    net::Callback on_change;
    std::function<void(const container::Engine&)> on_engine_found;
  };

  HealthMonitor(net::Loop& loop, HealthSettings settings, Node node);
  ~HealthMonitor();

  // Starts the checks that are due. It is called once a second, and the first call starts them all.
  void tick();

  // Whether the first checks have answered.
  bool is_ready() const;

  void set_supervisor_fault(std::optional<std::string> cause);

  // Checks afresh whatever could have kept a job from starting. `then` learns the fault, if there is one.
  void examine(bool in_container, bool with_trial, std::function<void(const std::optional<std::string>&)> then);

  void on_job_ended();

  // `then` is called once `disks_in_use` has new figures, or has had a moment to get them.
  void read_disks(net::Callback then);

  // A job does not start while the health script runs, since its answer may be no and it may be using the GPUs.
  bool is_script_running() const;
  void after_script(net::Callback then);

  std::optional<std::string> fault(bool in_container = false) const;
  std::optional<std::string> hung_disk() const;
  bool is_work_disk_sound() const;
  std::vector<DiskReading> disks() const;  // Each file system is listed once.
  NodeHealth health() const;

  // With those that only hold jobs' TMPDIRs. Anybody can fill such a disk, so that does not make the node unhealthy.
  std::vector<DiskReading> disks_in_use() const;

 private:
  class Check;

  std::unique_ptr<Check> make_check(const char* name, std::string subject, Duration timeout,
                                    std::function<std::function<CheckResult()>(const Check&)> make_work);
  std::function<CheckResult()> trial_work() const;
  std::vector<Check*> checks() const;

  net::Loop& loop_;
  HealthSettings settings_;
  Node node_;
  std::shared_ptr<HealthScript> script_runner_;
  bool has_job_ended_ = false;  // Since the script last began.
  std::optional<std::string> supervisor_fault_;
  std::unique_ptr<Check> data_;
  std::unique_ptr<Check> work_;  // This and the rest are null where the node has no use for them.
  std::unique_ptr<Check> programs_;
  std::unique_ptr<Check> script_;
  std::unique_ptr<Check> trial_;
  std::unique_ptr<Check> engine_;
  std::unique_ptr<Check> temp_;  // It only takes readings, and is not among the `checks`.
};

}  // namespace inspan::agent
