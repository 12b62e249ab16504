// The formats (schemas and migrations) of the store's databases.
#pragma once

#include "server/store/database.h"

namespace inspan::store {

Format state_format();
Format samples_format();
Format inventory_format();

// Returns the format of the tables that only PostgreSQL has. They hold what is in plain files beside SQLite.
Format shared_format();

}  // namespace inspan::store
