// Bounds the ledger's size. The oldest runs of the user who has the most entries are rolled up into sums, which keep
// every figure by project, user, node, fleet and time. Only the runs' own rows in a report are lost.
#pragma once

#include <cstdint>

#include "core/model/attempt.h"
#include "server/store/database.h"

namespace inspan::accounting {

// A rolled-up entry has this in place of a run's id.
inline constexpr RunId kRolledUpRun(0);

// The disk space that an entry takes with its index, rounded up.
inline constexpr Bytes kEntrySize{400};

// Rolls up runs until at most `max_entries` entries belong to single runs, or until only live runs are left.
Result<> roll_up_to(store::Database& db, std::int64_t max_entries);

}  // namespace inspan::accounting
