// Copies files on one machine in such a way that a survey takes each copy for its original.
#pragma once

#include <string>
#include <vector>

#include "base/types/describe.h"

namespace inspan::bundle {

// Copies a regular file to a new path, with its mode and its time of modification. The time is set last, so a copy that
// was cut short passes for no saved file.
bool copy_with_time(const std::string& from, const std::string& to);

struct MirrorRequest {
  std::vector<std::string> paths;       // Files or folders.
  std::vector<std::string> exceptions;  // Nothing in these folders is copied.
  std::string mirror;                   // The folder below which each copy has its original's absolute path.
};
INSPAN_FIELDS(MirrorRequest, paths, exceptions, mirror)

// Replaces the mirror's contents with copies of the regular files at or below those paths. A file is left out if it
// cannot be copied, or if it would leave the mirror's disk short of space.
void copy_to_mirror(const MirrorRequest& request);

}  // namespace inspan::bundle
