// The `inspan` program, which lists the commands and runs the one that is named.
#include "cli/commands.h"
#include "cli/commands/runs/purge.h"
#include "cli/imports.h"
#include "cli/manual.h"

namespace inspan::cli {
namespace {

using CommandFactory = std::function<flags::Command()>;

// Returns the commands in the order of the help, which groups them by what people do.
std::vector<std::pair<const char*, std::vector<CommandFactory>>> command_groups(
    const std::vector<std::string>& arguments) {
  const auto given = [&](auto make) { return std::bind_front(make, std::cref(arguments)); };
  return {
      {"Run work", {run_command, apply_command, stop_command, delete_command, purge_command}},
      {"Watch a run", {ps_command, show_command, logs_command, why_command, metrics_command, wait_command}},
      {"Work inside a run", {exec_command, attach_command, cp_command}},
      {"Look at the cluster", {status_command, top_command, usage_command, offer_command, event_command, ui_command}},
      {"Log in and set up",
       {login_command, context_command, token_command, secret_command, volume_command, completion_command}},
      {"Administer the cluster",
       {given(server_command), given(agent_command), given(doctor_command), node_command, fleet_command,
        project_command, user_command}},
      {"Tools that need no server", {validate_command, import_command, given(simulate_command)}}};
}

// Returns the commands up to the one that the arguments name, or all of them if they name none. Building the rest
// would slow every start.
std::vector<flags::Command> commands_for(const std::vector<std::string>& arguments) {
  std::vector<flags::Command> commands;
  for (const auto& [heading, factories] : command_groups(arguments)) {
    for (const CommandFactory& make : factories) {
      commands.emplace_back(make()).heading = heading;
      if (!arguments.empty() && arguments.front() == commands.back().name) return commands;
    }
  }
  return commands;
}

}  // namespace
}  // namespace inspan::cli

int main(int argc, char** argv) {
  using namespace inspan::cli;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const inspan::flags::Command program{
      .name = "inspan",
      .summary = "Runs jobs on a cluster's GPUs, and shows what each requested, was granted and used.",
      .examples =
          "To get started:\n  inspan server -d\n  inspan run --gpu 1 -- nvidia-smi\n\nEach command has its own --help.",
      .commands = commands_for(arguments)};
  if (!arguments.empty() && arguments.front() == kCompleteWord) {
    print_completions(program, {arguments.begin() + 1, arguments.end()});
    return 0;
  }
  if (arguments.size() == 2 && arguments.front() == "__manual") {
    const inspan::Result<> written = write_manual(program, arguments.back());
    if (!written) note(written.error().message);
    return written ? 0 : inspan::flags::kFailure;
  }
  return inspan::flags::run(program, arguments);
}
