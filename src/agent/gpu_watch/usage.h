// Works out from the driver's reports what each job and each foreign process uses of each GPU, and kills a job that
// holds more memory than it was granted. The killing depends only on the agent's own records, and on nothing that a job
// can write.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/gpu_helper/monitor.h"
#include "agent/gpu_watch/process_attributor.h"
#include "base/os/system.h"

namespace inspan::agent {

// The use of each GPU, by job. `GpuWatch` owns it and passes it each report, on the agent's event loop.
class GpuUsage {
 public:
  GpuUsage(const gpu_helper::Monitor& monitor, NodeJobs jobs) : monitor_(monitor), jobs_(std::move(jobs)) {}

  // Takes in one GPU's report. `own_pids` are the agent's own processes on the GPU, which do not count as foreign.
  void on_report(const Gpu& gpu, const gpu_helper::GpuReport& report, const std::vector<int>& own_pids);

  const std::vector<ForeignProcess>& outsiders(const std::string& uuid) const;

  // Returns a job's use of one of its GPUs. For a share, the reading covers only that job. The reading is empty if the
  // last report is from before the job, or if the card has fallen silent.
  gpus::Reading reading_of(const AttemptKey& key, const DeviceGrant& device) const;

  std::vector<GpuGauges> gauges() const;

 private:
  struct GpuState {
    std::string card;
    ProcessAttributor attributor;
    Bytes unlisted;                         // The memory that belonged to no listed process in the last report.
    std::vector<ForeignProcess> outsiders;  // The foreign processes as they were last reported.
    gpus::Reading whole;
    std::map<AttemptKey, gpus::Reading> jobs;
    // The time since which each job has been over its limit.
    std::map<AttemptKey, os::Steady::time_point> over_since;
  };

  const GpuState* find_fresh(const std::string& uuid) const;
  void kill_over_limit(const Gpu& gpu, GpuState& state, const ProcessAttributor::Attribution& attribution) const;

  const gpu_helper::Monitor& monitor_;
  NodeJobs jobs_;
  std::map<std::string, GpuState> states_;  // The key is the GPU's UUID.
};

}  // namespace inspan::agent
