// Keeps a TCP port for the processes of one cgroup, so that a service can be reached only through the proxy.
#pragma once

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// Makes a socket of the group that listens on the port accept connections only from the group itself. Anyone else's
// attempt is dropped, as by a firewall. It needs root and cgroup v2, and lasts as long as the group.
Result<> make_port_private(const Group& group, int port);

}  // namespace inspan::cgroups
