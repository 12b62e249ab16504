// Connections to an SQLite file.
#pragma once

#include "store/database.h"

namespace inspan::store {

// A writer creates the file if need be, checks it and migrates it. One that is damaged, another program's or of a later
// format is refused and left as it is.
Result<Database> open_sqlite(const std::string& path, Mode mode, const Format& format);

}  // namespace inspan::store
