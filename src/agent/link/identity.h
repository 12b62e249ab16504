// Which cluster an agent's data folder belongs to.
#pragma once

#include <string>

#include "base/types/describe.h"
#include "base/types/result.h"

namespace inspan::agent {

struct Identity {
  std::string cluster;  // empty until it first meets a server
  std::string incarnation;
  std::string token;        // the node's own, which it made and registered when it joined
  std::string joined_with;  // the hash of the join token, once the server has accepted the node
};
INSPAN_FIELDS(Identity, cluster, incarnation, token, joined_with)

std::string attempts_path(const std::string& folder);

// Makes one if the folder has none.
Result<Identity> load_identity(const std::string& folder);
Result<> save_identity(const std::string& folder, const Identity& identity);

// Moves what the old cluster's server never collected out of the way, and starts afresh.
Result<> leave_cluster(const std::string& folder, const Identity& old);

}  // namespace inspan::agent
