// Machines that the group has, reached over SSH to install their agents.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// What is absent is left to the user's own SSH configuration.
struct SshLogin {
  std::string hostname;
  std::optional<int> port;
  std::optional<std::string> user;
  std::optional<std::string> identity_file;  // absolute

  friend bool operator==(const SshLogin&, const SshLogin&) = default;
};
INSPAN_FIELDS(SshLogin, hostname, port, user, identity_file)

// `blocks: auto`: as many as the node has GPUs, or cores if it has none.
inline constexpr int kAutoBlocks = 0;

// With what it inherits from the fleet and from `ssh_config` filled in.
struct SshHost {
  SshLogin login;
  std::optional<SshLogin> proxy_jump;
  std::optional<std::string> internal_ip;
  std::optional<int> blocks;  // absent rounds nothing

  friend bool operator==(const SshHost&, const SshHost&) = default;
};

struct FleetSpec {
  std::string name;
  std::vector<SshHost> hosts;
  std::optional<std::string> network;  // CIDR: each node's address for its peers is its own in this network
  std::map<std::string, std::string> labels;
  std::optional<std::string> health_check;  // These three are the agent's flags of the same names.
  std::optional<Duration> health_check_timeout;
  std::optional<Duration> health_check_interval;

  friend bool operator==(const FleetSpec&, const FleetSpec&) = default;
};

}  // namespace inspan
