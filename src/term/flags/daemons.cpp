#include "term/flags/daemons.h"

#include "config/schema/units.h"

namespace inspan::flags {
namespace {

void add_capacity_options(Command& command, CapacityFlags& offer) {
  command.options.push_back({"--cpus", &offer.cpus, "N", "Cores that this node offers to jobs (default: all)"});
  command.options.push_back({"--memory", &offer.memory, "SIZE", "Memory that this node offers to jobs (default: all)"});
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
  Command command{
      .name = "server",
      .summary = "Start a cluster, with this machine as its first node",
      .examples =
          "The server needs no set-up, and logs you in on this machine. Its data and config.yml are in "
          "$INSPAN_HOME/server (default: ~/.local/state/inspan/HOST/server). Jobs keep running when the server "
          "stops.\n\n"
          "Examples:\n  inspan server -d\n  inspan server -d --listen 0.0.0.0:3000 --no-agent",
      .options = {{"--listen", &flags.listen, "HOST:PORT",
                   "The address to listen on (default: 127.0.0.1:3000); any but a loopback address uses TLS"},
                  {"--no-agent", &flags.no_agent, "", "Do not make this machine a node"},
                  {"-d,--detach", &flags.detach, "", "Go to the background once ready"}}};
  const Option database{
      "--database", &flags.database, "URL",
      "Use this PostgreSQL database instead of SQLite (default: INSPAN_DATABASE, or the setting in config.yml)"};
  command.options.push_back(database);
  add_capacity_options(command, flags.offer);
  command.options.push_back(
      {"--stepped-down", &flags.stepped_down, "", "Internal: set when a leader restarts as a standby"});
  command.commands = {
      {.name = "backup",
       .summary = "Back up the cluster's data; the server can keep running",
       .examples = "Example:\n  inspan server backup /backups/inspan-monday",
       .options = {{"FOLDER", &flags.backup, "", "A new folder for the backup", true, Completion::files}, database}},
      {.name = "restore",
       .summary = "Restore a backup; the cluster is then paused until `inspan server resume`",
       .examples = "Stop the server first.\n\nExample:\n  inspan server restore /backups/inspan-monday",
       .options = {{"FOLDER", &flags.backup, "", "The backup's folder", false, Completion::files},
                   {"--in-place", &flags.in_place, "",
                    "Only pause the cluster, after you restored its database by other means"},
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
      .summary = "Join this machine to a cluster as a node, and run its jobs",
      .examples =
          "Get a token with `inspan node token`. The token is needed only the first time, since the node then gets its "
          "own.\nThe agent connects to the server, so a node needs no open port. Jobs keep running when the agent "
          "stops.\n\n"
          "Example:\n  sudo inspan agent --server https://head:3000 --token inspan_join_... --label rack=r1",
      .options = {
          {"--server", &flags.server, "URL", "The server's address, or several separated by commas", true},
          {"--token", &flags.token, "TOKEN", "A join token (default: INSPAN_JOIN_TOKEN)"},
          {"--token-file", &flags.token_file, "FILE", "Read the token from a file", false, Completion::files},
          {"--data-dir", &flags.data_dir, "DIR",
           "Where the agent keeps its state and jobs' logs (default: $INSPAN_HOME/agent)", false, Completion::files},
          {"--work-dir", &flags.work_dir, "DIR",
           "Where to make jobs' working folders (default: next to the agent's data)", false, Completion::files},
          {"--name", &flags.name, "NAME", "The node's name (default: the host name)"},
          {"--address", &flags.address, "IP|CIDR",
           "The address at which other nodes reach this node, or a network to pick it from (default: its first "
           "address)"},
          {"--blocks", &flags.blocks, "N|auto", "Divide the node into N equal blocks, and give jobs only whole blocks"},
          {"--label", &flags.labels, "NAME=VALUE", "Label the node, as in rack=r1; may be repeated"},
          {"--health-check", &flags.health_check, "COMMAND",
           "Run this command after each job and while idle; the node takes no jobs while the check fails"},
          {"--health-check-timeout", &flags.health_check_timeout, "DURATION",
           "Fail a health check that takes longer than this (default: 1m)"},
          {"--health-check-interval", &flags.health_check_interval, "DURATION",
           "How often the health check runs while idle (default: 5m)"},
          {"--stall-timeout", &flags.stall_timeout, "DURATION",
           "How long a disk, the container engine or a job's supervisor may take before it counts as stuck (default: "
           "30s)"},
          {"--allow-unisolated", &flags.allow_unisolated, "",
           "Take ordinary users' jobs even if their GPUs cannot be isolated"},
          {"--metrics-listen", &flags.metrics_listen, "HOST:PORT",
           "Serve this node's Prometheus /metrics at this address"},
          {"--metrics-token-file", &flags.metrics_token_file, "FILE",
           "A file with the token that /metrics requires; needed unless the address is loopback", false,
           Completion::files},
          {"--power-off-after", &flags.power_off_after, "DURATION",
           "Power the machine off after this long with no server, no job and no unsent data"},
          {"--spot-notices", &flags.spot_notices, "HOST:PORT",
           "Poll the EC2 metadata service at this address for spot interruption notices"},
          {"--kubernetes", &flags.kubernetes, "beside|only",
           "Accept Kubernetes pods, either beside inspan's jobs or instead of them"},
          {"--in-pod", &flags.in_pod, "", "Internal: set when the kubernetes backend runs the agent in a job's pod"},
          {"--join-only", &flags.join_only, "", "Check the flags, join the cluster, and exit"},
          {"--parent", &flags.parent, "PID", "Exit when this parent process exits"}}};
  add_capacity_options(command, flags.offer);
  return command;
}

}  // namespace inspan::flags
