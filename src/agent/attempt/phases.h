// The bytes with which a supervisor tells its agent, through the `news` FIFO, how far its job has come. They need no
// disk, so they tell the agent what a supervisor has done even if that supervisor is stuck on a disk.
#pragma once

#include <unistd.h>

#include <tuple>

#include "agent/attempt/folder.h"

namespace inspan::attempt {

// The job is about to start. A supervisor that is killed before it has written this byte has not started its job.
inline constexpr char kJobStarts = '\1';

// The job's processes are gone. Whatever still runs in the job's cgroup is saving its outputs.
inline constexpr char kJobHasEnded = '\2';

inline void announce_phase(char phase) {
  std::ignore = ::write(kNewsFd, &phase, 1);
}

}  // namespace inspan::attempt
