// `inspan attach` forwards a job's ports, can follow its output, and sets up SSH for a dev environment.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/os/file.h"
#include "cli/commands.h"
#include "cli/commands/runs/submit.h"
#include "cli/imports.h"
#include "client/exec.h"
#include "client/follow.h"
#include "client/port_forward.h"
#include "client/ssh_host.h"
#include "config/task/task.h"
#include "protocol/api/accounts.h"

namespace inspan::cli {
namespace {

struct AttachArgs : CommonArgs {
  std::string run;
  std::optional<int> job;
  std::vector<std::string> ports;
  bool logs = false;
};

// Applies the -p flags to the declared ports, just as they would have been applied at submission.
Result<std::vector<Port>> with_flags(const std::vector<Port>& declared, const std::vector<std::string>& flags) {
  RunSpec spec{.argv = {"true"}};
  spec.ports = declared;
  return config::with_flags(spec, {.values = {{"--port", flags}}}, environment_variable)
      .map([](const RunSpec& changed) { return changed.ports; });
}

Result<api::RunView> follow_logs(Client& client, const api::RunView& run, int job) {
  client::LogFollower follower(client, run, job, std::max(run.jobs[job].attempts, 1),
                               [](const logs::Frame& frame, int /*unused*/) {
                                 return os::write_all(frame.source == logs::Source::out ? STDOUT_FILENO : STDERR_FILENO,
                                                      "the job's output", frame.bytes);
                               });
  return follower.follow().map([&] { return follower.run(); });
}

Result<> require_own(Client& client, const api::RunView& run) {
  INSPAN_TRY(me, client.call(api::kWhoAmI));
  if (me.name == run.user) return {};
  return fail(ErrorKind::forbidden, "{} is {}'s, and only they may log in to it", run.name, run.user);
}

Result<int> attach_to(const AttachArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(run, client->call(api::kShowRun, {.run = args.run}));
  const int job = args.job.value_or(0);
  INSPAN_CHECK(client::require_live_job(run, job));
  INSPAN_TRY(ports, with_flags(run.jobs[job].ports, args.ports));
  if (run.environment) {
    INSPAN_TRY(started, client::wait_until_started(*client, run, job));
    INSPAN_CHECK(require_own(*client, started).and_then([&] { return client::set_up_ssh(started); }));
    if (ports.empty() && !args.logs) return 0;
  }
  if (ports.empty() && !args.logs) {
    return fail(ErrorKind::invalid, "{} declares no ports; name one with -p, or follow its output with --logs",
                run.name);
  }

  client->catch_signals({SIGINT, SIGTERM});
  INSPAN_TRY(forwarding, client::forward_ports(run, job, ports));
  const Result<api::RunView> over = args.logs ? follow_logs(*client, run, job) : client::wait_until_over(*client, run);
  if (!over && client->take_signal()) {
    note(run.name + " keeps running");
    return 128 + SIGINT;
  }
  if (!over) return fail(over.error());
  note(client::outcome_text(*over));
  if (args.logs) client::print_first_cause(*client, *over, job);
  return 0;
}

}  // namespace

flags::Command attach_command() {
  const auto args = std::make_shared<AttachArgs>();
  return {.name = "attach",
          .summary = "Forward a job's ports, and set up SSH for a dev environment",
          .examples =
              "Ctrl-C ends the forwarding, and the run continues. After you attach to a dev environment, `ssh RUN` "
              "logs in to it.\n\nExamples:\n  inspan attach notebook\n"
              "  inspan attach train -p 16006:6006 --logs",
          .options = {run_argument(args->run),
                      {"--job", &args->job, "N", "Which of the run's jobs (default: 0)"},
                      {"-p,--port", &args->ports, "[LOCAL:]JOB",
                       "Forward the job's port JOB, to the local port LOCAL if given; may be repeated"},
                      {"--logs", &args->logs, "", "Also print the job's output"},
                      {"--project", &args->project, "NAME",
                       "The project (default: INSPAN_PROJECT, or your usual project)"}},
          .run = [args] { return attach_to(*args); }};
}

}  // namespace inspan::cli
