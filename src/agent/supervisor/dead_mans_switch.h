// Has the kernel kill a job's processes if their supervisor dies, so that a job cannot outlive its lease even when the
// agent is gone too.
//
// When one end of a pipe is closed, the kernel sends a signal of our choice to the process group that owns the other
// end. See F_SETOWN and F_SETSIG in fcntl(2). The supervisor holds such a pipe for each of the job's process groups.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "base/os/process.h"

namespace inspan::supervisor {

class DeadMansSwitch {
 public:
  DeadMansSwitch() = default;
  ~DeadMansSwitch() { cover({}); }
  DeadMansSwitch(const DeadMansSwitch&) = delete;
  DeadMansSwitch& operator=(const DeadMansSwitch&) = delete;

  // From now on it kills the groups of these processes, and no others.
  void cover(const std::vector<pid_t>& processes);

 private:
  std::map<pid_t, os::Pipe> pipes_;  // by process group
};

}  // namespace inspan::supervisor
