// Reads profiles, which are named sets of defaults for when and where tasks run.
#pragma once

#include <memory>
#include <optional>

#include "config/schema/document.h"
#include "config/task/task.h"

namespace inspan::config {

struct Profile {
  RunSpec defaults;
  std::optional<Field> entry;                // The profile's mapping, which is absent when no profile applies.
  std::shared_ptr<const Document> document;  // The document that `entry` points into.
};

// Finds the profiles file and reads the chosen profile. Of the other profiles, only `name` and `default` are read.
Result<Profile> read_profile(const ProfileChoice& flags);

}  // namespace inspan::config
