// Gathers what NVML and the kernel's log say of the GPUs' health, keeps their faults across restarts, and records on
// each job the GPU error that would explain its failure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/attempt/local_attempt.h"
#include "agent/gpu_helper/monitor.h"
#include "agent/gpu_watch/jobs.h"
#include "agent/gpus/fault_tracker.h"
#include "agent/gpus/kernel_log.h"

namespace inspan::agent {

// Returns the latest fault of each GPU, as saved by the agent that has this folder.
gpus::FaultTracker::Faults saved_faults(const std::string& folder);

// The GPUs' faults, with the I/O that `gpus::FaultTracker` lacks. `GpuWatch` owns it, and calls it on the event loop.
class GpuFaults {
 public:
  using Attempts = std::vector<const LocalAttempt*>;

  // `on_suspect` is called with each GPU that must pass its self-test again, and with whether that GPU has a fault.
  GpuFaults(const gpu_helper::Monitor& monitor, NodeJobs jobs, const std::string& folder,
            std::function<void(const std::string& uuid, bool has_fault)> on_suspect);

  // Handles the Xids and vitals of a card's report. `attempts` are the attempts that an error may have hit.
  void on_report(const gpu_helper::CardReport& report, const Attempts& attempts);

  // Reads the kernel's log and looks for hung cards, neither of which comes with a report.
  void check(const Attempts& attempts);

  const GpuFault* fault_of(const std::string& uuid) const;
  void on_miscalculation(const std::string& uuid, const std::string& cause);

  // Returns a sentence for the operator if neither source of Xids works for some GPU.
  std::optional<std::string> problem() const;

 private:
  void handle_xid(const gpus::Xid& xid, const Attempts& attempts);
  // Writes the faults to disk if they have changed, and calls `on_suspect_` for each new one.
  void save();

  const gpu_helper::Monitor& monitor_;
  NodeJobs jobs_;
  std::string folder_;
  std::function<void(const std::string&, bool)> on_suspect_;
  gpus::FaultTracker tracker_;
  gpus::FaultTracker::Faults saved_ = tracker_.faults();
  gpus::FaultTracker::Faults announced_ = tracker_.faults();
  std::optional<gpus::KernelLog> kernel_log_;  // The log is opened once there is a card that its Xids could name.
  std::optional<std::string> no_xids_;         // Why NVML reports no Xids.
  std::string last_logged_;
};

}  // namespace inspan::agent
