// Bounds the ledger's size. The oldest runs of the user who has the most entries are folded into sums, which keep every
// figure by project, user, node, fleet and time. Only the runs' own rows in a report are lost.
#pragma once

#include <cstdint>

#include "core/model/attempt.h"
#include "server/store/database.h"

namespace inspan::accounting {

// The sums have this in place of a run's id.
inline constexpr RunId kFolded = 0;

// What an entry takes of the disk with its index, rounded up.
inline constexpr Bytes kEntrySize{400};

Result<> fold_to(store::Database& db, std::int64_t most_entries);

}  // namespace inspan::accounting
