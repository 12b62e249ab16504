// The PostgreSQL driver. The tables of every format are in the schema `inspan`.
#pragma once

#include "server/store/database.h"

namespace inspan::store {

// Returns a database that connects when it is first used, and again after a failure. With a leader number, writes are
// fenced: they commit only while that number is the cluster's.
Result<Database> open_postgres(const std::string& url, OpenMode mode, std::optional<std::int64_t> leader);

// Creates the format's tables or brings them up to date, in one transaction. A later version of the format is refused.
Result<> migrate_postgres(const std::string& url, const Format& format);

// Returns the application name of that leader's sessions, by which the next leader finds and ends them.
std::string application_name_of(std::optional<std::int64_t> leader);

}  // namespace inspan::store
