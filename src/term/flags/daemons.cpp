#include "term/flags/daemons.h"

#include "config/schema/units.h"

namespace inspan::flags {
namespace {

void add_capacity_options(Command& command, CapacityFlags& offer) {
  command.options.push_back({"--cpus", &offer.cpus, "N", "Cores that the node offers (default: all it has)"});
  command.options.push_back({"--memory", &offer.memory, "SIZE", "Memory that the node offers (default: all it has)"});
}

template <class Amount>
Result<std::optional<Amount>> read_amount(std::string_view flag, const std::optional<std::string>& typed,
                                          Result<Amount> (*parse)(std::string_view), Amount least) {
  if (!typed) return std::nullopt;
  const Result<Amount> amount = parse(*typed);
  if (!amount) return fail(ErrorKind::invalid, "{}: {}", flag, amount.error().message);
  if (*amount < least) return fail(ErrorKind::invalid, "{}: a node must offer at least {}", flag, to_text(least));
  return *amount;
}

}  // namespace

Result<CapacityOverride> read_capacity_override(const CapacityFlags& flags) {
  INSPAN_TRY(cpus, read_amount("--cpus", flags.cpus, config::parse_cores, kCore / 10));
  INSPAN_TRY(memory, read_amount("--memory", flags.memory, config::parse_size, kMegabyte * 16));
  return CapacityOverride{cpus, memory};
}

Command server_command(ServerFlags& flags) {
  Command command{.name = "server",
                  .summary = "Start a cluster, with this machine as its first node",
                  .examples =
                      "It needs no set-up, and logs the CLI on this machine in. Its data and config.yml are in "
                      "$INSPAN_HOME/server (default: ~/.local/state/inspan/HOST/server). Jobs outlive it.\n\n"
                      "Examples:\n  inspan server -d\n  inspan server -d --listen 0.0.0.0:3000 --no-agent",
                  .options = {{"--listen", &flags.listen, "HOST:PORT",
                               "Where to listen (default: 127.0.0.1:3000); off loopback it speaks TLS"},
                              {"--no-agent", &flags.no_agent, "", "Do not make this machine a node"},
                              {"-d,--detach", &flags.detach, "", "Go to the background once ready"}}};
  const Option database{"--database", &flags.database, "URL",
                        "PostgreSQL, in place of SQLite (default: INSPAN_DATABASE, or config.yml's)"};
  command.options.push_back(database);
  add_capacity_options(command, flags.offer);
  command.options.push_back({"--stepped-down", &flags.stepped_down, "", "Given by a leader as it becomes a standby"});
  command.commands = {
      {.name = "backup",
       .summary = "Copy all that the cluster keeps to a new folder, while it runs",
       .examples = "Example:\n  inspan server backup /backups/inspan-monday",
       .options = {{"FOLDER", &flags.backup, "", "Where to", true, Completion::files}, database}},
      {.name = "restore",
       .summary = "Put a backup in place, with the cluster paused",
       .examples = "Stop the server first.\n\nExample:\n  inspan server restore /backups/inspan-monday",
       .options = {{"FOLDER", &flags.backup, "", "The backup", false, Completion::files},
                   {"--in-place", &flags.in_place, "", "Only pause a store that you restored by other means"},
                   database}},
      {.name = "migrate",
       .summary = "Move the cluster from SQLite to PostgreSQL",
       .examples = "Stop the server first. Jobs keep running.\n\n"
                   "Example:\n  inspan server migrate --database postgresql://inspan@db/inspan",
       .options = {database}}};
  return command;
}

Command agent_command(AgentFlags& flags) {
  Command command{
      .name = "agent",
      .summary = "Run jobs on this machine for a server",
      .examples =
          "Get a token with `inspan node token`. It is needed only to join; the node then has an identity of its own.\n"
          "The agent dials the server, so a node needs no open port. Jobs outlive it.\n\n"
          "Example:\n  sudo inspan agent --server https://head:3000 --token inspan_join_... --label rack=r1",
      .options = {
          {"--server", &flags.server, "URL", "The server's address, or several joined by commas", true},
          {"--token", &flags.token, "TOKEN", "A join token (default: INSPAN_JOIN_TOKEN)"},
          {"--token-file", &flags.token_file, "FILE", "Read the token from a file", false, Completion::files},
          {"--data-dir", &flags.data_dir, "DIR", "Where to keep attempts (default: $INSPAN_HOME/agent)", false,
           Completion::files},
          {"--work-dir", &flags.work_dir, "DIR", "Where to make jobs' working folders (default: beside the data)",
           false, Completion::files},
          {"--name", &flags.name, "NAME", "The node's name (default: the host's)"},
          {"--address", &flags.address, "IP|CIDR", "Where other nodes reach this one (default: its first address)"},
          {"--blocks", &flags.blocks, "N|auto", "Round grants up to so many equal parts of the node"},
          {"--label", &flags.labels, "NAME=VALUE", "Describe the node, such as rack=r1; may be repeated"},
          {"--health-check", &flags.health_check, "COMMAND",
           "Run it after each job and while idle; the node takes no work while it fails"},
          {"--health-check-timeout", &flags.health_check_timeout, "DURATION",
           "It fails if it takes longer (default: 1m)"},
          {"--health-check-interval", &flags.health_check_interval, "DURATION",
           "How often it runs while idle (default: 5m)"},
          {"--stall-timeout", &flags.stall_timeout, "DURATION",
           "A disk, engine or supervisor is stuck after so long (default: 30s)"},
          {"--allow-unisolated", &flags.allow_unisolated, "",
           "Take ordinary users' jobs even if their GPUs cannot be isolated"},
          {"--metrics-listen", &flags.metrics_listen, "HOST:PORT", "Serve this node's /metrics there"},
          {"--metrics-token-file", &flags.metrics_token_file, "FILE",
           "Has the token that those need; required off loopback", false, Completion::files},
          {"--power-off-after", &flags.power_off_after, "DURATION",
           "Power off after so long with no server, no job and nothing unsent"},
          {"--spot-notices", &flags.spot_notices, "HOST:PORT",
           "Ask EC2's metadata service there for notice of an interruption"},
          {"--kubernetes", &flags.kubernetes, "beside|only", "Take Kubernetes' pods, beside other jobs or only"},
          {"--in-pod", &flags.in_pod, "", "Given by the kubernetes backend: this is a job's pod"},
          {"--join-only", &flags.join_only, "", "Check the flags, join, and exit"},
          {"--parent", &flags.parent, "PID", "End when this process, which started it, ends"}}};
  add_capacity_options(command, flags.offer);
  return command;
}

}  // namespace inspan::flags
