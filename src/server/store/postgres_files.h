// Uploads and outputs as rows.
#pragma once

#include "protocol/bundle/blob_store.h"
#include "server/store/pool.h"

namespace inspan::store {

std::shared_ptr<const bundle::Shelf> shelf_in_postgres(std::shared_ptr<Pool> pool, std::string name);

// The names of those that have anything.
Result<std::vector<std::string>> shelves_in_postgres(Pool& pool);

}  // namespace inspan::store
