// The key files that all of a cluster's servers need, and their exchange through a shared store.
#pragma once

#include <array>

#include "server/auth/crypto.h"
#include "server/store/database.h"

namespace inspan::server {

// The secret key is not among these files, since the database never has it.
inline constexpr std::array kKeyFiles{"ca.pem", "ca-key.pem", "webhook-key", "ssh-key", "ssh-key.pub"};

// Synchronizes the key files with a shared store. Keys that the database has are written to the folder, and keys that
// only the folder has are stored, encrypted. A folder that belongs to another cluster is refused.
Result<> sync_key_files(store::Database& db, const std::string& folder, const Sealer& sealer);

// Returns one of the stored keys, still encrypted, if there is any. It serves to check the secret key.
Result<std::optional<std::string>> any_shared_key(store::Database& db);

}  // namespace inspan::server
