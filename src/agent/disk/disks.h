// Probes a disk, and measures and deletes what is on one. Every function here can block.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/condition.h"
#include "core/policy/disk_policy.h"

namespace inspan::agent {

// The size and the free space of one file system at one time.
struct DiskReading {
  NodeDisk disk;
  dev_t device = 0;
  bool is_read_only = false;
  Time at;
};

Result<DiskReading> read_disk(const std::string& path);

// Writes a test file in the folder, and leaves nothing behind.
Result<> try_writing(const std::string& folder);

policy::DiskUse use_of(const struct stat& status);
bool has_changed_since(const struct stat& status, Time since);

struct TreeUsage {
  dev_t device = 0;  // The device is 0 if there is nothing at the path.
  policy::DiskUse use;
  policy::DiskUse recent;  // The part that has changed since the given time.
};

// Measures a folder's contents. It follows no symbolic link, and does not enter other file systems.
TreeUsage measure_tree(const std::string& path, Time since = Time::max());

// Deletes a folder without entering other file systems, and returns whether the path is gone.
bool delete_tree(const std::string& path);

}  // namespace inspan::agent
