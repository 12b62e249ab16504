// Stores jobs' samples in a database of their own, in chunks that are downsampled as they age.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "server/store/database.h"

namespace inspan::store {

// Stores the samples that are newer than what the attempt already has, so a batch is safe to send again.
Result<> add_samples(Database& db, const AttemptKey& key, std::vector<Sample> samples);

Result<std::vector<Sample>> read_samples(Database& db, const AttemptKey& key, Time after = {});
Result<std::optional<Sample>> latest_sample(Database& db, const AttemptKey& key);

struct SampleRetention {
  Duration retention;
  Bytes max_size;
};

// Does a bounded amount of downsampling and deleting, and returns whether there may be more to do. Above the size cap,
// the oldest samples are downsampled early. They are deleted only when all samples are at the coarsest resolution.
Result<bool> compact_samples(Database& db, const SampleRetention& policy, Time now);

}  // namespace inspan::store
