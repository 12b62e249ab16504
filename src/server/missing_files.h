// Checks that a new backup has the whole of each upload, output and snapshot that its runs refer to.
#pragma once

#include <string>
#include <vector>

#include "server/store/store.h"

namespace inspan::server {

// Reads the backup's files, and returns a line for each bundle that has missing or damaged content. The line names the
// run and the files. What has expired, or has been purged in `source`, is not missing.
Result<std::vector<std::string>> find_missing_files(const store::Store& source, const store::Store& backup);

}  // namespace inspan::server
