// `inspan server backup`, `restore` and `migrate`. A backup is a data folder with SQLite, whatever it was made from.
#pragma once

#include "config/cluster/server_settings.h"
#include "server/store/store.h"
#include "term/flags/daemons.h"

namespace inspan::server {

// The flag wins over the environment, and that over the settings.
Result<store::Store> store_of(const std::string& folder, const std::optional<std::string>& flag,
                              const config::ServerSettings& settings);

Result<> back_up(const flags::ServerFlags& given);
Result<> restore(const flags::ServerFlags& given);
Result<> migrate(const flags::ServerFlags& given);

}  // namespace inspan::server
