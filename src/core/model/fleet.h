// Fleets of machines that the operator already has, which are reached over SSH to install their agents.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// How to log in to a host. Absent fields are left to the user's own SSH configuration.
struct SshLogin {
  std::string hostname;
  std::optional<int> port;
  std::optional<std::string> user;
  std::optional<std::string> identity_file;  // An absolute path.

  friend bool operator==(const SshLogin&, const SshLogin&) = default;
};
INSPAN_FIELDS(SshLogin, hostname, port, user, identity_file)

// The value of `blocks: auto`, which gives a node one block for each GPU, or for each core if it has no GPU.
inline constexpr int kAutoBlocks = 0;

// One host of a fleet, with the settings that it inherits from the fleet and from `ssh_config` filled in.
struct SshHost {
  SshLogin login;
  std::optional<SshLogin> proxy_jump;
  std::optional<std::string> internal_ip;
  std::optional<int> blocks;  // If this is absent, grants are not rounded.

  friend bool operator==(const SshHost&, const SshHost&) = default;
};

struct FleetSpec {
  std::string name;
  std::vector<SshHost> hosts;
  // A CIDR range. Each node tells its peers the address that it has in this network.
  std::optional<std::string> network;
  std::map<std::string, std::string> labels;
  std::optional<std::string> health_check;  // The three health check fields become the agent's flags of the same names.
  std::optional<Duration> health_check_timeout;
  std::optional<Duration> health_check_interval;

  friend bool operator==(const FleetSpec&, const FleetSpec&) = default;
};

}  // namespace inspan
