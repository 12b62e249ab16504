// Brings the ledger up to date from the stored attempts, price intervals and samples.
//
// The ledger's progress is committed in the same transaction as the entries that it covers, so nothing is lost or
// counted twice, whenever the server ends.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/model/usage.h"
#include "server/store/database.h"

namespace inspan::accounting {

// The databases from which the ledger is derived.
struct Sources {
  store::Database& state;
  store::Database& samples;
};

// What the ledger needs from the engine: the time, and how each node's capacity is divided at that time.
struct CapacitySnapshot {
  Time now;
  // When this server started. Before that, nothing could have been started, so spare capacity counts as out of service.
  Time serving_since;
  std::map<std::string, NodeCapacity> nodes;
  Time trusted_now = Time::max();  // No entry expires by a later time than this. See base/os/clock.h.
};

// Returns the ending number up to which the ledger has all ended attempts. See store::EndedAttempt.
Result<std::int64_t> last_recorded_ending(store::Database& ledger);

// Records all usage and capacity up to the snapshot's time, and then compacts the ledger.
Result<> catch_up(store::Database& ledger, const Sources& sources, const CapacitySnapshot& snapshot);

}  // namespace inspan::accounting
