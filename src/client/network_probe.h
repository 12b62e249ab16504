// Finds out whether a job has this program's loopback address, and so competes with it for ports.
#pragma once

#include "base/net/link.h"
#include "base/net/loop.h"

namespace inspan::cli {

// The link is one for `attach`. The job is asked to connect to a port on which we listen, and nothing is sent to that
// port. Names and addresses could not tell, since a job on this machine may be in a container with a network of its
// own.
Result<bool> shares_our_network(net::Loop& loop, net::Link& link);

}  // namespace inspan::cli
