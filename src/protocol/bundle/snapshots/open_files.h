// Finds the files that processes have open for writing, through /proc. No other file system is touched, so a hung mount
// holds up nothing.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/types/quantity.h"

namespace inspan::bundle {

struct Writer {
  pid_t pid = 0;  // The first of the processes that have the file open, since later ones have mostly inherited it.
  Bytes position;
  ino_t inode = 0;  // This is 0 before Linux 5.14.
  bool only_appends = true;
};

// The keys are paths without links, as the processes themselves see them.
using OpenFiles = std::map<std::string, Writer>;

OpenFiles files_being_written(const std::vector<pid_t>& processes);

// Looks at every process that the caller may look at.
OpenFiles files_being_written();

}  // namespace inspan::bundle
