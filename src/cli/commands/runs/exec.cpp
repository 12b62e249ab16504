// `inspan exec` runs a command or a shell in a running job.
#include "client/exec.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/imports.h"
#include "client/follow.h"
#include "protocol/api/sessions.h"

namespace inspan::cli {
namespace {

struct ExecArgs : CommonArgs {
  std::string run;
  std::optional<int> job;
  bool terminal = false;
  bool no_terminal = false;
  std::vector<std::string> argv;
};

Result<int> exec(const ExecArgs& args) {
  if (args.terminal && args.no_terminal) return fail(ErrorKind::invalid, "give -t or -T, not both");
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(run, client->call(api::kShowRun, {.run = args.run}));
  // A trial connection makes a refusal come now, and not only after the run has started.
  if (run.status == Status::pending) INSPAN_CHECK(client->upgrade(api::kSessions, {.run = to_text(run.id)}));
  const bool on_terminal = term::is_terminal(STDIN_FILENO) && term::is_terminal(STDOUT_FILENO);
  return client::exec_in(*client, std::move(run), args.job.value_or(0),
                         {.argv = args.argv, .terminal = args.terminal || (on_terminal && !args.no_terminal)})
      .map([](client::SessionEnd end) { return end.code; });
}

}  // namespace

flags::Command exec_command() {
  const auto args = std::make_shared<ExecArgs>();
  return {.name = "exec",
          .summary = "Run a command or a shell in a running job",
          .examples =
              "The command has the job's account, folder, variables, GPUs and limits, and ends at the latest with the "
              "job. inspan exits with the command's code.\n\n"
              "Examples:\n  inspan exec train\n  inspan exec train --job 1 -- nvidia-smi\n"
              "  inspan exec train -- tar c checkpoints | tar x",
          .options = {run_argument(args->run),
                      {"--job", &args->job, "N", "Which of the run's jobs (default: 0)"},
                      {"-t,--pty", &args->terminal, "",
                       "Allocate a terminal (the default if stdin and stdout are terminals)"},
                      {"-T,--no-pty", &args->no_terminal, "", "Do not allocate a terminal"},
                      {"--project", &args->project, "NAME",
                       "The project (default: INSPAN_PROJECT, or your usual project)"}},
          .run = [args] { return exec(*args); },
          .trailing_args = &args->argv,
          .failure_code = client::kCouldNotRun};
}

}  // namespace inspan::cli
