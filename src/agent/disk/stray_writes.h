// Measures a job's stray writes, which are what it has lately written outside the folders that inspan made for it.
//
// No file says which job wrote it. So the measure counts the files that the job has open for writing, and its account's
// new files in the folders where its processes work or write. The latter count only up to what those processes have
// written.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/policy/disk_policy.h"

namespace inspan::agent {

// What is known of the job whose stray writes are measured.
struct WritingJob {
  std::vector<pid_t> processes;
  pid_t supervisor = 0;  // The supervisor's write counters include those of the job's ended processes.
  Time since;            // A file that was last changed before this time does not count.
  std::vector<std::string> own_folders;
  std::set<std::string> known_folders;  // The folders in which the job has been seen to write.
  std::optional<Bytes> written;         // This total stands in for the write counters of a job that has ended.
};

// Returns the job's stray writes on the device, and adds to its `known_folders`. The call can block.
policy::DiskUse measure_stray_writes(WritingJob& writer, dev_t device);

}  // namespace inspan::agent
