// Finds a host job's TMPDIR. All the jobs of a gang have the same `Record::temp_folder`, so where two of them share a
// machine, the one that starts second gets that path with a suffix.
#pragma once

#include <sys/types.h>

#include <string>

#include "agent/attempt/folder.h"

namespace inspan::attempt {

// Returns the path that the job gets if `Record::temp_folder` is taken.
std::string suffixed_temp_folder(const Record& record);

// Returns the TMPDIR that the attempt's supervisor has made, or an empty string if it has none. The result is never
// another job's folder. The call can block.
std::string actual_temp_folder(const Record& record, pid_t supervisor);

}  // namespace inspan::attempt
