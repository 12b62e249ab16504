// The `inspan` program, which lists the commands and runs the one that is named.
#include "cli/commands.h"
#include "cli/commands/runs/purge.h"
#include "cli/imports.h"
#include "cli/manual.h"

namespace inspan::cli {
namespace {

// Returns the commands in the order of the help, which groups them by what people do.
std::vector<flags::Command> all_commands(const std::vector<std::string>& arguments) {
  std::vector<flags::Command> all;
  const auto add = [&](const char* heading, std::vector<flags::Command> commands) {
    for (flags::Command& command : commands) all.emplace_back(std::move(command)).heading = heading;
  };
  add("Run work", {run_command(), apply_command(), stop_command(), delete_command(), purge_command()});
  add("Watch a run", {ps_command(), show_command(), logs_command(), why_command(), metrics_command(), wait_command()});
  add("Work inside a run", {exec_command(), attach_command(), cp_command()});
  add("Look at the cluster",
      {status_command(), top_command(), usage_command(), offer_command(), event_command(), ui_command()});
  add("Log in and set up",
      {login_command(), context_command(), token_command(), secret_command(), volume_command(), completion_command()});
  add("Administer the cluster", {server_command(arguments), agent_command(arguments), doctor_command(arguments),
                                 node_command(), fleet_command(), project_command(), user_command()});
  add("Tools that need no server", {validate_command(), import_command(), simulate_command(arguments)});
  return all;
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
      .commands = all_commands(arguments)};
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
