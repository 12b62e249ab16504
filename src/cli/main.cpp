// The `inspan` program, which lists the commands and runs the one that is named.
#include "cli/commands.h"
#include "cli/commands/runs/purge.h"
#include "cli/manual.h"
#include "term/terminal.h"

int main(int argc, char** argv) {
  using namespace inspan::cli;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const inspan::flags::Command program{
      .name = "inspan",
      .summary = "Runs jobs on a cluster's GPUs, and shows what each requested, was granted and used.",
      .examples =
          "To begin:\n  inspan server -d\n  inspan run --gpu 1 -- nvidia-smi\n\nEach command has its own --help.",
      .commands = {run_command(),
                   apply_command(),
                   validate_command(),
                   import_command(),
                   ps_command(),
                   show_command(),
                   why_command(),
                   logs_command(),
                   metrics_command(),
                   wait_command(),
                   stop_command(),
                   purge_command(),
                   exec_command(),
                   attach_command(),
                   cp_command(),
                   status_command(),
                   top_command(),
                   usage_command(),
                   ui_command(),
                   offer_command(),
                   event_command(),
                   login_command(),
                   context_command(),
                   secret_command(),
                   token_command(),
                   project_command(),
                   user_command(),
                   fleet_command(),
                   volume_command(),
                   node_command(),
                   delete_command(),
                   server_command(arguments),
                   agent_command(arguments),
                   doctor_command(arguments),
                   simulate_command(arguments),
                   completion_command()}};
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
