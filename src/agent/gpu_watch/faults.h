// Gathers what NVML and the kernel's log say of the GPUs' health, keeps their faults over restarts, and notes on each
// job what would explain its failure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/attempt/supervised.h"
#include "agent/gpu_helper/monitor.h"
#include "agent/gpu_watch/jobs.h"
#include "agent/gpus/health.h"
#include "agent/gpus/kernel_log.h"

namespace inspan::agent {

// The latest fault of each GPU, as the agent with this folder has noted them.
gpus::Health::Faults saved_faults(const std::string& folder);

class GpuFaults {
 public:
  using Attempts = std::vector<const Supervised*>;

  // `on_suspect` is given each GPU that must pass its self-test again, and whether it has a fault.
  GpuFaults(const gpu_helper::Monitor& monitor, NodeJobs jobs, const std::string& folder,
            std::function<void(const std::string& uuid, bool has_fault)> on_suspect);

  // `attempts` are those that an error may have hit.
  void on_report(const gpu_helper::CardReport& report, const Attempts& attempts);

  // Reads the kernel's log and looks for hung cards, neither of which comes with a report.
  void check(const Attempts& attempts);

  const GpuFault* fault_of(const std::string& uuid) const;
  void on_miscalculation(const std::string& uuid, const std::string& cause);

  // A sentence if neither source of Xids works for some GPU.
  std::optional<std::string> problem() const;

 private:
  void take(const gpus::Xid& xid, const Attempts& attempts);
  void save();

  const gpu_helper::Monitor& monitor_;
  NodeJobs jobs_;
  std::string folder_;
  std::function<void(const std::string&, bool)> on_suspect_;
  gpus::Health health_;
  gpus::Health::Faults saved_ = health_.faults();
  gpus::Health::Faults announced_ = health_.faults();
  std::optional<gpus::KernelLog> kernel_log_;  // It is opened once there is a card that its Xids could name.
  std::optional<std::string> no_xids_;         // Why NVML reports none.
  std::string last_logged_;
};

}  // namespace inspan::agent
