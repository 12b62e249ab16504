// Measures what a job has lately written outside the folders that inspan made for it. It can block.
//
// No file says which job wrote it. So this counts the files that the job has open for writing, and its account's new
// files in the folders where its processes work or write. The latter count only up to what those processes have
// written.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/policy/disk_policy.h"

namespace inspan::agent {

struct Writer {
  std::vector<pid_t> processes;
  pid_t supervisor = 0;  // It has the figures of the job's processes that have ended.
  Time since;            // No file that was last changed before then counts.
  std::vector<std::string> own_folders;
  std::set<std::string> known_folders;  // It has been seen to write there.
  std::optional<Bytes> written;         // For a job that has ended, this stands in for its processes' figures.
};

// It adds to the writer's `known_folders`.
policy::DiskUse measure_stray_writes(Writer& writer, dev_t device);

}  // namespace inspan::agent
