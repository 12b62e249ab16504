// The BlobStore that keeps uploads and outputs as rows in PostgreSQL.
#pragma once

#include "protocol/bundle/blob_store.h"
#include "server/store/pool.h"

namespace inspan::store {

std::shared_ptr<const bundle::Shelf> shelf_in_postgres(std::shared_ptr<Pool> pool, std::string name);

// Returns the names of the blob stores that have any chunks.
Result<std::vector<std::string>> shelves_in_postgres(Pool& pool);

}  // namespace inspan::store
