// Connections to PostgreSQL. Every format's tables are in its schema `inspan`.
#pragma once

#include "server/store/database.h"

namespace inspan::store {

// It connects when it is first used, and again after a failure. With a leader number, a write is committed only while
// that is the cluster's.
Result<Database> open_postgres(const std::string& url, Mode mode, std::optional<std::int64_t> leader);

// Makes the format's tables or brings them up to date, in one transaction. A later format is refused.
Result<> migrate_postgres(const std::string& url, const Format& format);

// What the sessions of that leader are called.
std::string role_of(std::optional<std::int64_t> leader);

}  // namespace inspan::store
