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

struct DiskReading {
  NodeDisk disk;
  dev_t device = 0;
  bool is_read_only = false;
  Time at;
};

Result<DiskReading> read_disk(const std::string& path);

// Writes to a file in the folder, and leaves nothing behind.
Result<> try_writing(const std::string& folder);

policy::DiskUse use_of(const struct stat& status);
bool has_changed_since(const struct stat& status, Time since);

struct Measurement {
  dev_t device = 0;  // 0 if there is nothing at that path.
  policy::DiskUse use;
  policy::DiskUse recent;  // What has changed since the time that was given.
};

// It follows no link, and does not enter what is mounted there.
Measurement measure_tree(const std::string& path, Time since = Time::max());

// It does not enter what is mounted there either. Gives whether the path is gone.
bool delete_tree(const std::string& path);

}  // namespace inspan::agent
