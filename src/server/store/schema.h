// The formats of the store's tables.
#pragma once

#include "server/store/database.h"

namespace inspan::store {

Format state_format();
Format samples_format();
Format inventory_format();

// What is in plain files beside SQLite.
Format shared_format();

}  // namespace inspan::store
