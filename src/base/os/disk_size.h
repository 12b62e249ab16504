// Measures the file system that a path is on, or will be on once the path is created.
#pragma once

#include <string>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::os {

struct DiskSize {
  Bytes total;
  Bytes free;
};

Result<DiskSize> disk_size(const std::string& path);
std::string mount_point_of(const std::string& path);

// Returns the path itself if it exists, or else the nearest folder above it that does.
std::string nearest_existing(const std::string& path);

}  // namespace inspan::os
