// Works out from the driver's reports what each job uses of each GPU, and what others do, and ends a job that holds
// more than it was granted. It goes by the agent's own records, and by nothing in a job's reach.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/gpu_helper/monitor.h"
#include "agent/gpu_watch/users.h"
#include "base/os/system.h"

namespace inspan::agent {

class GpuUsage {
 public:
  GpuUsage(const gpu_helper::Monitor& monitor, NodeJobs jobs) : monitor_(monitor), jobs_(std::move(jobs)) {}

  // `own_pids` are the agent's own processes on the GPU, which are not outsiders.
  void on_report(const Gpu& gpu, const gpu_helper::GpuReport& report, const std::vector<int>& own_pids);

  const std::vector<Outsider>& outsiders(const std::string& uuid) const;

  // A share's reading is of its job alone. There is none from before the job, or from a card that has fallen silent.
  gpus::Reading reading_of(const AttemptKey& key, const DeviceGrant& device) const;

  std::vector<GpuGauges> gauges() const;

 private:
  struct Watched {
    std::string card;
    GpuUsers users;
    Bytes unlisted;                   // The memory of no listed process, in the last report.
    std::vector<Outsider> outsiders;  // as they were last reported
    gpus::Reading whole;
    std::map<AttemptKey, gpus::Reading> jobs;
    std::map<AttemptKey, os::Steady::time_point> over_since;
  };

  const Watched* if_fresh(const std::string& uuid) const;
  void end_those_over(const Gpu& gpu, Watched& watched, const GpuUsers::Census& census) const;

  const gpu_helper::Monitor& monitor_;
  NodeJobs jobs_;
  std::map<std::string, Watched> watched_;  // by UUID
};

}  // namespace inspan::agent
