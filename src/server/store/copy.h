// Copies one store into another, with SQLite or PostgreSQL on either side. Backups, restores and migrations all work
// this way.
#pragma once

#include "server/store/store.h"

namespace inspan::store {

struct CopyCounts {
  std::int64_t runs = 0;
  std::int64_t logs = 0;
};

// Copies everything. A server may be using `from`: the state is one snapshot, and the samples, logs and files have at
// least what belongs to it. `to` has a cluster only after the last commit, so a copy that fails can be repeated.
// `finish` runs within that last transaction. `derived` is the format of a database that is computed from the state; it
// is copied first, since it must not be ahead of the state.
Result<CopyCounts> copy_store(const Store& from, const Store& to, const Format& derived,
                              const std::function<Result<>(Database& state)>& finish);

}  // namespace inspan::store
