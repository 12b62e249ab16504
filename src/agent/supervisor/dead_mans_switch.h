// A dead man's switch, which has the kernel kill a job's processes if their supervisor dies. A job therefore cannot
// outlive its lease even when the agent is gone too.
//
// When one end of a pipe is closed, the kernel sends a chosen signal to the process group that owns the other end. See
// F_SETOWN and F_SETSIG in fcntl(2). The supervisor holds such a pipe for each of the job's process groups.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "base/os/process.h"

namespace inspan::supervisor {

class DeadMansSwitch {
 public:
  DeadMansSwitch() = default;
  ~DeadMansSwitch() { set_targets({}); }
  DeadMansSwitch(const DeadMansSwitch&) = delete;
  DeadMansSwitch& operator=(const DeadMansSwitch&) = delete;

  // Arms the switch for the process groups of these processes, and disarms it for all others.
  void set_targets(const std::vector<pid_t>& processes);

 private:
  std::map<pid_t, os::Pipe> pipes_;  // The armed pipes, by process group.
};

}  // namespace inspan::supervisor
