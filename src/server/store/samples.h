// Samples in their own database, in chunks that coarsen with age.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "server/store/database.h"

namespace inspan::store {

// Those that are not newer than what is stored are skipped, so a batch can be sent again.
Result<> add_samples(Database& db, const AttemptKey& key, std::vector<Sample> samples);

Result<std::vector<Sample>> read_samples(Database& db, const AttemptKey& key, Time after = {});
Result<std::optional<Sample>> latest_sample(Database& db, const AttemptKey& key);

struct Keeping {
  Duration retention;
  Bytes max_size;
};

// Does a bounded piece of thinning and deleting, and says whether there is more. Over the size cap, the oldest samples
// are thinned before their time, and deleted only when all are as coarse as they get.
Result<bool> tidy_samples(Database& db, const Keeping& keeping, Time now);

}  // namespace inspan::store
