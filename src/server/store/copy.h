// Copies one store into another, of either kind. It is how a backup is made and restored, and how a cluster is moved.
#pragma once

#include "server/store/store.h"

namespace inspan::store {

struct Copied {
  std::int64_t runs = 0;
  std::int64_t logs = 0;
};

// A server may be using `from`: the state is of one moment, and the rest has at least what belongs to it. `to` has a
// cluster only once all is there, so a copy that fails can be made again. `finish` is part of that last commit.
// `derived` is the format of what is worked out from the state, and so must not be ahead of it.
Result<Copied> copy_store(const Store& from, const Store& to, const Format& derived,
                          const std::function<Result<>(Database& state)>& finish);

}  // namespace inspan::store
