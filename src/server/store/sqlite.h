// Connections to an SQLite file.
#pragma once

#include <stop_token>

#include "server/store/database.h"

namespace inspan::store {

// A writer creates the file if need be, checks it and migrates it. One that is damaged, another program's or of a later
// format is refused and left as it is.
Result<Database> open_sqlite(const std::string& path, Mode mode, const Format& format, bool checks = true);

// Reads all of it, as a writer that `checks` does before it opens.
Result<> check_sqlite(const std::string& path, const std::stop_token& stop);

}  // namespace inspan::store
