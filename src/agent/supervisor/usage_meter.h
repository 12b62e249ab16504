// Measures a job's total use of CPU and memory. The supervisor does this, so that the totals are right even for the
// shortest job and while no agent runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::supervisor {

// The reader of one job's cgroup. It also watches for OOM kills and for limits on processes.
class UsageMeter {
 public:
  UsageMeter(const attempt::Job& job, const cgroups::Group& group) : job_(job), group_(group) {}

  // Records the peak of memory, updates the job's OOM score, and returns whether the OOM killer has struck the job.
  bool check();

  // Returns whether the node is running out of processes, with this job among the causes.
  bool exhausts_node_processes();

  // Reports a limit on processes that the job ran into: in the exit status if the job failed, and otherwise in a
  // notice.
  void report_process_limit(ExitStatus& ending, std::vector<std::string>& notices) const;

  // Returns the job's use over its whole life. Every process must have been reaped.
  Sample total(Duration lifetime, std::optional<Bytes> largest_process);

 private:
  const attempt::Job& job_;
  const cgroups::Group& group_;
  cgroups::Usage last_;
  Bytes peak_;
  bool above_reservation_ = false;
  std::optional<int> excess_processes_;  // How many processes the job had when the node ran out of them.
};

}  // namespace inspan::supervisor
