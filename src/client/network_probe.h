// Finds out whether a job shares this program's loopback interface, and so competes with it for ports.
#pragma once

#include "base/net/link.h"
#include "base/net/loop.h"

namespace inspan::client {

// Asks the job to connect to a loopback port on which we listen, and returns whether it arrives. Nothing is sent to
// that port. The link must have been opened for `attach`. Names and addresses could not tell, since a job on this
// machine may be in a container with a network of its own.
Result<bool> shares_our_network(net::Loop& loop, net::Link& link);

}  // namespace inspan::client
