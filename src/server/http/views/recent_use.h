// What a running job has used in the last minute, from which its GPUs are judged to be busy but hardly working.
#pragma once

#include <optional>

#include "core/model/attempt.h"
#include "server/store/database.h"

namespace inspan::server {

// Returns the job's samples of the last minute, merged into one, or nothing if it has none. That is many rows to read,
// so ask only about a job whose latest figures have low SM activity.
Result<std::optional<Sample>> recent_use(store::Database& samples, const AttemptKey& key);

}  // namespace inspan::server
