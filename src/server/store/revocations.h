// Keeps a restore from giving back the permissions that were taken away after its backup was made.
#pragma once

#include <optional>

#include "server/store/database.h"

namespace inspan::store {

struct Revocations {
  int users = 0;  // The users who were disabled, removed or demoted, or who lost a membership or a role.
  int tokens = 0;
};

// Takes from `restored` each permission that `later` no longer gives, and never adds one. Returns nothing, and changes
// nothing, unless `later` is the same cluster's state from after the backup.
Result<std::optional<Revocations>> reapply_revocations(Database& later, Database& restored);

}  // namespace inspan::store
