// Exchanges a join token for a token of the node's own, as `kubeadm join` does with a bootstrap token.
#pragma once

#include <string>
#include <vector>

#include "base/net/address.h"
#include "base/types/quantity.h"

namespace inspan::agent {

// Returns the token to connect with. A folder that has joined with this token before does not ask again, so the token
// may have expired since, and a node that was removed does not come back by itself. The call waits up to `timeout` for
// a server that cannot be reached.
Result<std::string> join(const std::string& folder, const std::vector<net::Address>& servers, const std::string& token,
                         const std::string& name, Duration timeout);

}  // namespace inspan::agent
