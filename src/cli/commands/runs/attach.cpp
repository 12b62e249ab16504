// `inspan attach` forwards a job's ports, can follow its output, and sets up SSH for a dev environment.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/os/file.h"
#include "cli/commands.h"
#include "cli/commands/runs/submit.h"
#include "client/exec.h"
#include "client/follow.h"
#include "client/forward.h"
#include "client/ssh_host.h"
#include "config/task/task.h"
#include "protocol/api/people.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string run;
  std::optional<int> job;
  std::vector<std::string> ports;
  bool logs = false;
};

// Applies the -p flags to the declared ports, just as they would have been applied at submission.
Result<std::vector<Port>> with_flags(const std::vector<Port>& declared, const std::vector<std::string>& flags) {
  RunSpec spec{.argv = {"true"}};
  spec.ports = declared;
  return config::with_flags(spec, {.ports = flags}, callers_variable).map([](const RunSpec& changed) {
    return changed.ports;
  });
}

Result<api::RunView> follow_logs(Client& client, const api::RunView& run, int job) {
  Follower follower(client, run, job, std::max(run.jobs[job].attempts, 1),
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

Result<int> attach_to(const Given& given) {
  INSPAN_TRY(client, Client::open(given.project));
  INSPAN_TRY(run, client->call(api::kShowRun, {.run = given.run}));
  const int job = given.job.value_or(0);
  INSPAN_CHECK(require_live_job(run, job));
  INSPAN_TRY(ports, with_flags(run.jobs[job].ports, given.ports));
  if (run.environment) {
    INSPAN_TRY(started, wait_until_started(*client, run, job));
    INSPAN_CHECK(require_own(*client, started).and_then([&] { return set_up_ssh(started); }));
    if (ports.empty() && !given.logs) return 0;
  }
  if (ports.empty() && !given.logs) {
    return fail(ErrorKind::invalid, "{} declares no ports; name one with -p, or follow its output with --logs",
                run.name);
  }

  client->catch_signals({SIGINT, SIGTERM});
  INSPAN_TRY(forwarding, forward_ports(run, job, ports));
  const Result<api::RunView> over = given.logs ? follow_logs(*client, run, job) : wait_until_over(*client, run);
  if (!over && client->take_signal()) {
    note(run.name + " carries on");
    return 128 + SIGINT;
  }
  if (!over) return fail(over.error());
  note(outcome_text(*over));
  return 0;
}

}  // namespace

flags::Command attach_command() {
  const auto given = std::make_shared<Given>();
  return {
      .name = "attach",
      .summary = "Forward a job's ports to this machine; for a dev environment, also set up `ssh RUN`",
      .examples =
          "Ctrl-C leaves the run as it is.\n\nExamples:\n  inspan attach notebook\n"
          "  inspan attach train -p 16006:6006 --logs",
      .options = {run_argument(given->run),
                  {"--job", &given->job, "N", "Which of the run's jobs (default: 0)"},
                  {"-p,--port", &given->ports, "[LOCAL:]JOB", "Another port, or another local one; may be repeated"},
                  {"--logs", &given->logs, "", "Also print the job's output"},
                  {"--project", &given->project, "NAME", "The project (default: INSPAN_PROJECT, or your first)"}},
      .run = [given] { return attach_to(*given); }};
}

}  // namespace inspan::cli
