// `inspan wait` waits until runs are over, and exits with the code of the first that did not succeed.
#include <unistd.h>

#include "cli/commands.h"
#include "client/follow.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

struct WaitArgs : CommonArgs {
  std::vector<std::string> runs;
};

Result<int> wait(const WaitArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  // All names are looked up first, so that a misspelt one is reported now and not in a week.
  INSPAN_TRY(named, look_up_each(*client, args.runs));
  std::vector<api::RunView> runs;
  int code = 0;
  for (const std::optional<api::RunView>& run : named) {
    int own_code = kCouldNotRun;
    if (run && !is_final(run->status) && is_terminal(STDERR_FILENO))
      note(fmt::format("waiting for {}, which is {}", run->name, name_of(run->status)));
    if (Result<api::RunView> over = run ? wait_until_over(*client, *run) : fail(Error())) {
      if (!args.json) print(outcome_text(*over) + "\n");
      own_code = exit_code_of(*over);
      runs.push_back(std::move(*over));
    } else if (run) {
      note(fmt::format("the end of {} was not seen: {}", run->name, over.error().message));
    }
    if (code == 0) code = own_code;
  }
  if (args.json) print_json(runs);
  return code;
}

}  // namespace

flags::Command wait_command() {
  const auto args = std::make_shared<WaitArgs>();
  return with_common_flags({.name = "wait",
                            .summary = "Wait until runs are over, and exit with 0 only if all are done",
                            .examples = "Otherwise it exits with the code of the first that is not. It waits through "
                                        "restarts of the server.\n\nExample:\n  inspan wait prepare && "
                                        "inspan apply -y -f train.yml",
                            .options = {{"RUN", &args->runs, "", "Runs' names or ids", true, flags::Completion::runs}},
                            .failure_code = kCouldNotRun},
                           args, wait);
}

}  // namespace inspan::cli
