// The SQLite driver.
#pragma once

#include <stop_token>

#include "server/store/database.h"

namespace inspan::store {

// Opens a database file. A writer creates the file if need be, runs the integrity check if `checks` is set, and
// migrates it. A file that is damaged, another program's or of a later format is refused and left as it is.
Result<Database> open_sqlite(const std::string& path, OpenMode mode, const Format& format, bool checks = true);

// Runs the integrity check that `open_sqlite` would, which reads the whole file. `stop` interrupts it.
Result<> check_sqlite(const std::string& path, const std::stop_token& stop);

}  // namespace inspan::store
