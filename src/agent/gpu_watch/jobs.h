// The callbacks through which `GpuWatch` reaches the node's jobs.
#pragma once

#include <functional>
#include <vector>

#include "agent/attempt/local_attempt.h"

namespace inspan::agent {

struct NodeJobs {
  std::function<std::vector<const LocalAttempt*>()> live;
  std::function<const LocalAttempt*(const AttemptKey&)> find;
  // This records a cause that would explain the job's failure.
  std::function<void(const AttemptKey&, const attempt::FailureCause&)> record_failure;
  std::function<void(const AttemptKey&)> kill;  // This kills a job for which a failure cause has been recorded.
};

}  // namespace inspan::agent
