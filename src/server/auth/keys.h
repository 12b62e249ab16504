// The key files that all of a cluster's servers need.
#pragma once

#include <array>

#include "server/auth/crypto.h"
#include "server/store/database.h"

namespace inspan::server {

// Beside the secret key, which the database never has.
inline constexpr std::array kKeyFiles{"ca.pem", "ca-key.pem", "webhook-key", "ssh-key", "ssh-key.pub"};

// For a shared store. Those that the database has are written to the folder, and those that only the folder has are
// stored, encrypted. A folder that belongs to another cluster is refused.
Result<> share_keys(store::Database& db, const std::string& folder, const Sealer& sealer);

// Anything that the secret key has encrypted, if it has.
Result<std::optional<std::string>> any_shared_key(store::Database& db);

}  // namespace inspan::server
