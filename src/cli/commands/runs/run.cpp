// `inspan run` submits a command as a job, follows its output, and exits with its code.
#include <csignal>

#include "base/net/link.h"
#include "cli/commands.h"
#include "cli/commands/runs/batch_scripts.h"
#include "cli/commands/runs/slurm_flags.h"
#include "cli/commands/runs/submit.h"
#include "cli/imports.h"
#include "cli/views/renting_view.h"
#include "client/exec.h"
#include "client/follow.h"
#include "client/port_forward.h"
#include "client/uploads.h"
#include "protocol/api/sessions.h"

namespace inspan::cli {
namespace {

struct RunArgs : CommonArgs {
  config::TaskFlags task;
  std::vector<std::string> argv;
  config::ProfileChoice profile;
  bool detach = false;
  bool pty = false;
  bool yes = false;
};

// Carries out --pty. The command runs as a session, and the job itself only holds the grant. The run ends when the
// command does, with the same code.
Result<int> use_terminal(Client& client, const api::RunView& run, const std::vector<std::string>& argv) {
  const std::string id = to_text(run.id);
  const std::shared_ptr<void> forwarding = client::forward_own_ports(run);
  // The server aborts the run when this link closes, so the grant is given back if this program is killed or cut off.
  std::shared_ptr<net::Link> lifeline;
  const Result<client::SessionEnd> end =
      client.upgrade(api::kSessions, {.run = id, .purpose = api::SessionPurpose::lifeline})
          .and_then([&](net::Upgraded connection) {
            lifeline = net::Link::start(client.loop(), std::move(connection), net::Link::Role::opens_channels);
            return client::exec_in(client, run, 0, {.argv = argv, .terminal = true, .recorded = true});
          });
  if (!end) note(end.error().message);
  const bool exited = end && !end->hung_up;
  const Result<api::RunView> over =
      client
          .call(api::kStop, {.run = id}, {.abort = true, .exit_code = exited ? std::optional(end->code) : std::nullopt})
          .and_then([&](api::RunView ending) { return client::wait_until_over_or_stuck(client, std::move(ending)); });
  if (!over) note(fmt::format("could not wait for {} to end: {}", run.name, over.error().message));
  if (end && end->hung_up) return end->code;
  if (!over) return exited && end->code != 0 ? end->code : client::kCouldNotRun;
  if (exited && !client::is_plain_exit(*over)) note(client::outcome_text(*over));
  return client::exit_code_of(*over);
}

Result<api::RunView> submit_or_ask(Client& client, const api::Configuration& configuration, bool yes) {
  Result<api::RunView> run = submit(client, configuration, {.ask = !yes});
  if (run || run.error().kind != ErrorKind::would_rent) return run;
  INSPAN_TRY(plan, client.call(api::kPlan, {}, configuration));
  INSPAN_TRY(agreed, plan.may_rent ? term::confirm(fmt::format("This rents {}.\nGo ahead?", rents_text(plan))) : true);
  if (!agreed) return fail(ErrorKind::failed, "nothing was submitted");
  return submit(client, configuration, {});
}

Result<int> run(const RunArgs& args) {
  if (args.argv.empty() && !args.pty)
    return fail(ErrorKind::invalid, "give a command to run, as in `inspan run -- python train.py`");
  if (args.pty && (args.detach || config::is_given(args.task.values, "--array")))
    return fail(ErrorKind::invalid, "--pty cannot be combined with -d or --array");
  INSPAN_CHECK(refuse_slurm_values(args.task.values));
  INSPAN_TRY(base, config::profile_task(args.profile));
  base.argv = args.argv;
  if (args.argv.empty()) base.commands = {"$SHELL"};
  base.terminal = args.pty;
  INSPAN_TRY(spec, config::with_flags(std::move(base), args.task, environment_variable));
  INSPAN_CHECK(client::check_sources(spec));
  note_batch_directives(spec);
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(uploads,
             spec.repos.empty() ? std::vector<Upload>() : client::upload(*client, spec, client::Gitignored::sent));
  // Signals are caught from before the submission, so that no interrupt can leave a job behind.
  if (!args.detach) client->catch_signals({SIGINT, SIGTERM});
  INSPAN_TRY(submitted, submit_or_ask(*client, configuration_of(spec, uploads), args.yes));
  if (args.pty) return use_terminal(*client, submitted, args.argv);
  if (!args.detach) return attach(*client, std::move(submitted), OnInterrupt::stop, args.json);
  args.json ? print_json(submitted) : print(submitted.name + "\n");
  return 0;
}

}  // namespace

flags::Command run_command() {
  const auto args = std::make_shared<RunArgs>();
  flags::Command command{
      .name = "run",
      .summary = "Run a command as a job, and exit with its code",
      .examples =
          "The job gets your environment variables and starts in the current folder. Ctrl-C stops the job.\n\n"
          "Examples:\n  inspan run --gpu 2 --memory 64GB -- python train.py\n"
          "  inspan run -d -n sweep-3 --max-duration 12h -e LR=0.1 -- ./train.sh",
      .options = task_options(args->task, args->profile),
      .trailing_args = &args->argv,
      .failure_code = client::kCouldNotRun,
      .hint_for_flag = hint_for_sbatch_flag};
  command.options.push_back({"-d,--detach", &args->detach, "", "Print the run's name and return at once"});
  command.options.push_back(
      {"--pty", &args->pty, "", "Run interactively in a terminal; with no command, start a shell"});
  command.options.push_back({"-y,--yes", &args->yes, "", "Do not ask before a machine is rented"});
  return with_common_flags(std::move(command), args, run);
}

}  // namespace inspan::cli
