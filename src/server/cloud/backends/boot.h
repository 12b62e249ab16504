// What a new machine runs to become a node.
#pragma once

#include <string>
#include <vector>

#include "server/cloud/backends/backend.h"

namespace inspan::backends {

// For `inspan agent`, less its token.
std::vector<std::string> agent_arguments(const Rental& rental, const Joining& joining);

// Only root can listen on a port so low, so no job can answer in place of the listener.
inline constexpr int kAddressEchoPort = 922;

struct Boot {
  std::vector<std::string> more_arguments;
  bool powers_off = false;                        // where that ends the billing
  std::vector<std::vector<std::string>> devices;  // for each of the lease's volumes, where it may appear
  bool echoes_address = false;  // It tells callers their address on that port, for a server behind NAT.
};

// A script for cloud-init. It fetches the agent from the server, mounts the volumes, and starts the agent.
std::string boot_script(const Rental& rental, const Joining& joining, const Boot& boot);

}  // namespace inspan::backends
