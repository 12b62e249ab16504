// Profiles: named sets of defaults for when and where tasks run.
#pragma once

#include <memory>
#include <optional>

#include "config/schema/document.h"
#include "config/task/task.h"

namespace inspan::config {

struct Profile {
  RunSpec defaults;
  std::optional<Field> entry;                // absent when no profile applies
  std::shared_ptr<const Document> document;  // which `entry` is part of
};

// Of the profiles that are not chosen, only `name` and `default` are read.
Result<Profile> read_profile(const ProfileChoice& flags);

}  // namespace inspan::config
