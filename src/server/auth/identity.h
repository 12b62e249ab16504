// Bootstraps what makes a server part of its cluster: the first administrator, the server's own tokens, its keys and
// its certificate authority.
#pragma once

#include <optional>
#include <string>

#include "base/net/certificates.h"
#include "config/cluster/server_settings.h"
#include "server/auth/crypto.h"
#include "server/store/store.h"

namespace inspan::server {

// The user and the project that a new cluster has.
inline const std::string kFirstUser = "admin";
inline const std::string kFirstProject = "main";

// How a leading server presents itself to users and agents.
struct ClusterIdentity {
  std::string id;
  std::int64_t leader = 0;  // This server's leader number, which is the fencing token for the store and for agents.
  std::string fingerprint;  // The fingerprint of the cluster's certificate authority.
  std::string public_url;   // The address at which other machines reach the server.
};

std::string agent_token_path(const std::string& folder);

// Reads the cluster's certificate authority, which is created if the cluster `is_new`. A cluster has one even before it
// uses TLS, so that every token can carry its fingerprint.
Result<net::Credentials> open_certificate_authority(const std::string& folder, bool is_new);

std::string secret_key_path(const std::string& folder, const config::ServerSettings& settings);
// Loads the secret key, and fails unless it can decrypt what the store already has.
Result<Sealer> open_sealer(const store::Store& store, store::Database& db, const config::ServerSettings& settings);

// Creates whatever is missing of the keys, the first user and project, and the token files of that user and of this
// machine's agent. Returns the user's token. A server calls this before it leads or stands by.
//
// Deleting a token file is the way to replace its token. Where there are several servers, each has tokens of its own,
// which are labelled with `server`.
Result<std::string> bootstrap_identity(const store::Store& store, store::Database& db,
                                       const config::ServerSettings& settings, const std::string& server);

}  // namespace inspan::server
