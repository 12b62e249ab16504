// The boot script that turns a new machine into a node.
#pragma once

#include <string>
#include <vector>

#include "server/cloud/backends/backend.h"

namespace inspan::backends {

// Returns the arguments for `inspan agent`, without the join token.
std::vector<std::string> agent_arguments(const Instance& instance, const JoinConfig& join_config);

// The port of the address echo, a listener that tells each caller its IP address. Only root can listen on so low a
// port, so no job can answer in its place.
inline constexpr int kAddressEchoPort = 922;

struct BootOptions {
  std::vector<std::string> extra_arguments;
  // The machine powers off if its boot fails or it loses the server. This is for clouds where that ends the billing.
  bool powers_off = false;
  // The device paths at which each of the instance's volumes may appear.
  std::vector<std::vector<std::string>> devices;
  bool echoes_address = false;  // The machine runs the address echo, for a server behind NAT.
};

// Returns a script for cloud-init that fetches the agent from the server, mounts the volumes and starts the agent.
std::string boot_script(const Instance& instance, const JoinConfig& join_config, const BootOptions& boot);

}  // namespace inspan::backends
