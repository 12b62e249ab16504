// The identity that an agent keeps in its data folder: the cluster that the folder belongs to, and the node's token.
#pragma once

#include <string>

#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan::agent {

// The contents of identity.json.
struct Identity {
  std::string cluster;  // The cluster's id, which is empty until the agent first meets a server.
  // A random id that changes with a new data folder. It tells the server that earlier attempts' traces are gone.
  std::string incarnation;
  std::string token;        // The node's own token, which the agent made and registered when it joined.
  std::string joined_with;  // The hash of the join token, once the server has accepted the node.
};
INSPAN_FIELDS(Identity, cluster, incarnation, token, joined_with)

std::string attempts_path(const std::string& folder);

// Loads the folder's identity, and creates one if the folder has none.
Result<Identity> load_identity(const std::string& folder);
Result<> save_identity(const std::string& folder, const Identity& identity);

// Moves the attempts that the old cluster's server never collected out of the way, and starts with a new incarnation.
Result<> leave_cluster(const std::string& folder, const Identity& old);

}  // namespace inspan::agent
