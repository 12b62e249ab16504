// Trades a join token for an identity of the node's own.
#pragma once

#include <string>
#include <vector>

#include "base/net/address.h"
#include "base/types/quantity.h"

namespace inspan::agent {

// Gives the token to connect with. A folder that has joined with this token before does not ask again, so the token
// may since have expired, and a node that was removed does not come back by itself. A server that cannot be reached is
// waited for as long as `patience`.
Result<std::string> join(const std::string& folder, const std::vector<net::Address>& servers, const std::string& token,
                         const std::string& name, Duration patience);

}  // namespace inspan::agent
