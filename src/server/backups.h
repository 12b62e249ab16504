// The commands `inspan server backup`, `restore` and `migrate`. A backup is always a data folder with SQLite databases,
// even if it was made from PostgreSQL.
#pragma once

#include "config/cluster/server_settings.h"
#include "server/store/store.h"
#include "term/flags/daemons.h"

namespace inspan::server {

// Returns the store that the server is configured to use. The --database flag wins over INSPAN_DATABASE, which wins
// over the settings.
Result<store::Store> configured_store(const std::string& folder, const std::optional<std::string>& flag,
                                      const config::ServerSettings& settings);

Result<> back_up(const flags::ServerFlags& given);
Result<> restore(const flags::ServerFlags& given);
Result<> migrate(const flags::ServerFlags& given);

}  // namespace inspan::server
