// Joins what the agent knows of its GPUs: the driver's reports, their use, their faults and their self-tests. From
// those it works out what the node offers, which GPUs take work, and when a job may start on them.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/gpu_watch/inventory.h"
#include "agent/gpu_watch/reset.h"
#include "agent/gpu_watch/usage.h"

namespace inspan::agent {

// The agent's one interface to the state of its GPUs. The agent owns it, and calls it only on the event loop.
class GpuWatch {
 public:
  // Each handler is called when its value has changed.
  struct Handlers {
    std::function<void(const GpuInventory&)> on_inventory;
    std::function<void(const std::vector<GpuCondition>&)> on_conditions;
    std::function<void(const ResetProgress&)> on_reset;
  };

  // `folder` is the agent's data folder.
  GpuWatch(net::Loop& loop, gpu_helper::Monitor& monitor, const NodeJobs& jobs, const std::string& folder,
           ShareFolders share_folders, Handlers handlers);

  // Starts watching. Call it once the jobs that an earlier agent left have been taken over, so that no self-test runs
  // beside them.
  void start();

  // Returns whether no GPU waits for its first report, its self-test or a reset.
  bool is_ready() const;

  // Calls `then`, perhaps before it returns, when a job may start on these GPUs, or with the reason why the job may
  // not.
  void when_usable(const AttemptKey& key, std::vector<DeviceGrant> devices, std::function<void(const Result<>&)> then);
  bool is_waiting(const AttemptKey& key) const { return waiting_.contains(key); }
  bool stop_waiting(const AttemptKey& key) { return waiting_.erase(key) > 0; }

  // Asks for new reports on a job's GPUs now, so that even a short job is measured.
  void refresh(const std::vector<DeviceGrant>& devices);

  // Asks for new reports on the GPUs of a job that has just failed, since the next regular report would come too late
  // to explain the failure. It records what it finds as the job's failure cause, and then calls `then`, never before it
  // has returned.
  void examine(const LocalAttempt& attempt, const net::Callback& then);

  // Makes every GPU's self-test due. A GPU that is in use takes its test when it is empty.
  void retest();

  void reset(const ResetOrder& order) { reset_.begin(order); }

  // Calls `then` with the processes that are on a GPU now, or with none if the driver does not say. It never calls
  // `then` before it has returned.
  void list_processes(const std::string& uuid, std::function<void(const std::vector<gpus::Process>&)> then);

  const GpuUsage& usage() const { return usage_; }

 private:
  struct Waiter {
    std::vector<DeviceGrant> devices;
    std::function<void(const Result<>&)> then;
  };

  const Gpu* find(const std::string& uuid) const;
  std::string card_of(const std::string& uuid) const;
  // Returns the attempts that a GPU error may have hit: the live ones, and those that are being examined.
  GpuFaults::Attempts exposed_attempts() const;
  void on_report(const gpu_helper::CardReport& report);
  void update();
  void start_self_tests();
  std::optional<GpuOutage> driver_outage(const Gpu& gpu) const;
  std::optional<GpuOutage> outage_of(const Gpu& gpu) const;
  void publish();
  void release_waiters();

  gpu_helper::Monitor& monitor_;
  NodeJobs jobs_;
  Handlers handlers_;
  GpuUsage usage_;
  SelfTestScheduler self_tests_;
  GpuFaults faults_;
  GpuReset reset_;
  std::map<std::string, gpus::Vitals> vitals_;  // The latest vitals of each GPU, by UUID.
  std::map<AttemptKey, Waiter> waiting_;
  std::set<AttemptKey> examined_;  // The attempts that have ended and whose GPUs `examine` is checking.
  std::optional<GpuInventory> inventory_;
  std::vector<GpuCondition> conditions_;
};

}  // namespace inspan::agent
