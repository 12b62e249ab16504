// What makes a server this cluster's: its first administrator, its own tokens, its keys and its certificates.
#pragma once

#include <optional>
#include <string>

#include "base/net/certificates.h"
#include "config/cluster/server_settings.h"
#include "server/auth/crypto.h"
#include "server/store/store.h"

namespace inspan::server {

// What a new cluster has.
inline const std::string kFirstUser = "admin";
inline const std::string kFirstProject = "main";

std::string agent_token_path(const std::string& folder);

// Made with the cluster, whether or not it speaks TLS yet, so that every token can carry its fingerprint.
Result<net::Credentials> open_authority(const std::string& folder, bool is_new);

std::string secret_key_path(const std::string& folder, const config::ServerSettings& settings);
Result<Sealer> open_sealer(const store::Store& store, store::Database& db, const config::ServerSettings& settings);

// What a server does before it leads or stands by. It sees to the keys, the first user and project, and the token files
// of that user and of this machine's agent, and gives the user's token. Deleting a file is the way to replace its
// token. Each of several servers has tokens of its own, which `server` tells apart.
Result<std::string> settle_in(const store::Store& store, store::Database& db, const config::ServerSettings& settings,
                              const std::string& server);

}  // namespace inspan::server
