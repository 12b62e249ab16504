// Finds or pulls a job's image on its node.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/attempt/runtime.h"

namespace inspan::container {

struct Image {
  std::string id;
  std::vector<std::string> entrypoint;
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::string working_dir;  // This field and `user` are empty if the image does not set them.
  std::string user;
};

// Returns the image, after pulling it if it is missing, if its tag is `latest`, or if it was pulled with credentials.
// Only the registry can tell who else may have such a private image. Marker files in `state_folder` record which
// repositories are private.
Result<Image> get_image(const std::string& socket, const attempt::Container& wanted, const std::string& state_folder,
                        const attempt::PrepareContext& context);

}  // namespace inspan::container
