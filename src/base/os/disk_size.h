// The size of the file system that a path is on, or will be on once it is made.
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

// The path itself, or else the nearest folder above it that exists.
std::string nearest_existing(const std::string& path);

}  // namespace inspan::os
