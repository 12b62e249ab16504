// Checks the node's folders and files that a container is given as volumes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/job_environment.h"

namespace inspan::container {

struct CheckedVolume {
  Volume volume;
  // The `file_identity` of what was checked. The engine looks the path up again, so comparing the two closes a TOCTOU
  // race. It is empty where any file will do.
  std::string identity;
};

// Returns the volumes to mount. A missing folder is created, or left out if it is optional. With an account, the work
// is done as that account, which must be able to use each path without following a symbolic link.
Result<std::vector<CheckedVolume>> check_volumes(const std::vector<Volume>& volumes,
                                                 const std::optional<attempt::UnixAccount>& account);

}  // namespace inspan::container
