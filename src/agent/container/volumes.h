// The node's folders and files that a container is given.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/job_environment.h"

namespace inspan::container {

struct CheckedVolume {
  Volume volume;
  // What was checked, since the engine looks the path up again. Empty where any file will do.
  std::string identity;
};

// Makes a missing folder, or leaves it out if it is optional. With an account, that is done as the account, which must
// be able to use each path without following a symbolic link.
Result<std::vector<CheckedVolume>> check_volumes(const std::vector<Volume>& volumes,
                                                 const std::optional<attempt::UnixAccount>& account);

}  // namespace inspan::container
