// `inspan wait` waits until runs are over, and exits with the code of the first that did not succeed.
#include <unistd.h>

#include "base/net/loop.h"
#include "cli/commands.h"
#include "cli/commands/cluster/admin.h"
#include "cli/imports.h"
#include "client/follow.h"

namespace inspan::cli {
namespace {

struct WaitArgs : CommonArgs {
  std::vector<std::string> runs;
  std::optional<std::string> timeout;
};

constexpr int kTimedOut = 124;  // The exit code of timeout(1).

// Returns the run once it is over, or else as it is when `timed_out` has been set.
Result<api::RunView> wait_in_time(Client& client, const api::RunView& run, const bool& timed_out) {
  if (!timed_out) {
    Result<api::RunView> over = client::wait_until_over(client, run);
    if (over || !timed_out) return over;
  }
  client.take_signal();
  return client.call(api::kShowRun, {.run = to_text(run.id)}, {}, {.retry_timeout = Duration()}).value_or(run);
}

Result<int> wait(const WaitArgs& args) {
  INSPAN_TRY(timeout, parse_duration_flag("--timeout", args.timeout));
  INSPAN_TRY(client, Client::open(args.project));
  // All names are looked up first, so that a misspelt one is reported now and not in a week.
  INSPAN_TRY(named, client::look_up_each(*client, args.runs));
  bool timed_out = false;
  net::Timer timer(client->loop());
  if (timeout) {
    timer.set(*timeout, [&] {
      timed_out = true;
      client->interrupt();
    });
  }
  std::vector<api::RunView> runs;
  int code = 0;
  for (const std::optional<api::RunView>& run : named) {
    int own_code = client::kCouldNotRun;
    if (run && !is_final(run->status) && term::is_terminal(STDERR_FILENO))
      note(fmt::format("waiting for {}, which is {}", run->name, name_of(run->status)));
    if (Result<api::RunView> over = run ? wait_in_time(*client, *run, timed_out) : fail(Error())) {
      const bool ended = is_final(over->status);
      if (!ended) note(fmt::format("{} is still {} after {}", over->name, name_of(over->status), to_text(*timeout)));
      if (ended && !args.json) print(client::outcome_text(*over) + "\n");
      own_code = ended ? client::exit_code_of(*over) : kTimedOut;
      runs.push_back(std::move(*over));
    } else if (run) {
      note(fmt::format("could not wait for {} to end: {}", run->name, over.error().message));
    }
    if (code == 0) code = own_code;
  }
  if (args.json) print_json(runs);
  return code;
}

}  // namespace

flags::Command wait_command() {
  const auto args = std::make_shared<WaitArgs>();
  return with_common_flags(
      {.name = "wait",
       .summary = "Wait until runs finish, and exit with 0 only if all succeeded",
       .examples = "Otherwise the exit code is that of the first run that did not succeed. The command keeps waiting "
                   "while the server restarts.\n\nExample:\n  inspan wait prepare && "
                   "inspan apply -y -f train.yml",
       .options = {{"RUN", &args->runs, "", "Runs' names or ids", true, flags::Completion::runs},
                   {"--timeout", &args->timeout, "DURATION",
                    "Give up after this long, and exit with 124; the runs go on"}},
       .failure_code = client::kCouldNotRun},
      args, wait);
}

}  // namespace inspan::cli
