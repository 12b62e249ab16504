// The BlobStore that keeps uploads and outputs as rows in PostgreSQL.
#pragma once

#include "protocol/bundle/blob_store.h"
#include "server/store/connection_pool.h"

namespace inspan::store {

std::shared_ptr<const bundle::BlobStore> make_postgres_blob_store(std::shared_ptr<ConnectionPool> pool,
                                                                  std::string name);

// Returns the names of the blob stores that have any chunks.
Result<std::vector<std::string>> list_postgres_blob_stores(ConnectionPool& pool);

}  // namespace inspan::store
