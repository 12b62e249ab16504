// The command lines of inspan-server and inspan-agent, which `inspan server` and `inspan agent` share.
#pragma once

#include <optional>
#include <string>

#include "base/types/quantity.h"
#include "term/flags/command.h"

namespace inspan::flags {

// The --cpus and --memory flags as typed. They say how much of its machine a node offers to jobs.
struct CapacityFlags {
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
};

// The parsed values of those flags. An absent amount means all that the machine has.
struct CapacityOverride {
  std::optional<Millicores> cpus;
  std::optional<Bytes> memory;
};
Result<CapacityOverride> read_capacity_override(const CapacityFlags& flags);

struct ServerFlags {
  std::optional<std::string> listen;
  bool no_agent = false;
  CapacityFlags offer;
  bool detach = false;
  std::optional<std::string> database;
  bool stepped_down = false;
  std::optional<std::string> backup;  // The backup's folder.
  bool in_place = false;
};

struct AgentFlags {
  std::string server;
  std::optional<std::string> token;
  std::optional<std::string> token_file;
  std::optional<std::string> data_dir;
  std::optional<std::string> work_dir;
  std::optional<std::string> name;
  std::optional<std::string> address;
  std::optional<std::string> blocks;
  std::vector<std::string> labels;
  std::optional<std::string> metrics_listen;
  std::optional<std::string> metrics_token_file;
  std::optional<std::string> power_off_after;
  std::optional<std::string> spot_notices;
  std::optional<std::string> kubernetes;
  std::optional<std::string> health_check;
  std::optional<std::string> health_check_timeout;
  std::optional<std::string> health_check_interval;
  std::optional<std::string> stall_timeout;
  bool allow_unisolated = false;
  bool in_pod = false;
  bool join_only = false;
  CapacityFlags offer;
  std::optional<int> parent;
};

// Returns the server's command, with the subcommands `backup`, `restore` and `migrate`.
Command server_command(ServerFlags& flags);
Command agent_command(AgentFlags& flags);

}  // namespace inspan::flags
