// Attributes each process that the driver lists on one GPU to a job, or finds that it is a foreign process.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "agent/gpu_watch/jobs.h"
#include "agent/gpus/vendor.h"
#include "core/model/condition.h"

namespace inspan::agent {

// Returns whether the agent is in the host's PID namespace, and so can see every process.
bool is_in_host_pid_namespace();

// The owners of one GPU's processes, which it remembers from report to report so as to look each up only a few times.
class ProcessAttributor {
 public:
  struct JobProcesses {
    std::vector<int> processes;
    // The sum of the processes' memory. It is absent if the driver does not report it for one of them.
    std::optional<Bytes> memory = Bytes{};
  };

  struct Attribution {
    std::map<AttemptKey, JobProcesses> jobs;
    std::vector<ForeignProcess> outsiders;
    bool has_unknown = false;  // Some process could not be identified, and so may be a job's or not.
    // The memory of those processes.
    Bytes unknown;
  };

  // Attributes the processes of one report. A process that belongs to no job counts only once it has been seen twice,
  // unless it was in the first report, because it may belong to a job that is only starting or has just ended.
  Attribution attribute(const std::vector<gpus::Process>& processes, const std::vector<const LocalAttempt*>& attempts);

 private:
  struct ProcessOwner {
    std::optional<AttemptKey> job;
    std::optional<ForeignProcess> foreign;
    int sightings = 0;
  };

  std::map<int, ProcessOwner> known_;
  bool is_first_ = true;
};

}  // namespace inspan::agent
