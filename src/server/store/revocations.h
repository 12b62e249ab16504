// Keeps a restore from giving back the rights that were taken away after its backup was made.
#pragma once

#include <optional>

#include "server/store/database.h"

namespace inspan::store {

struct Revocations {
  int users = 0;  // These were disabled, removed or demoted, or lost a place in a project.
  int tokens = 0;
};

// Takes from `restored` each right that `later` no longer gives. It gives no right that `restored` lacks. It changes
// nothing, and is absent, unless `later` is the same cluster's state from after the backup.
Result<std::optional<Revocations>> repeat_revocations(Database& later, Database& restored);

}  // namespace inspan::store
