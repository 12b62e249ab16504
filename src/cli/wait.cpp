#include <unistd.h>

#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/terminal.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::vector<std::string> runs;
};

Result<int> wait(const Given& given) {
  INSPAN_TRY(client, Client::open(given.project));
  // All are looked up first, so that a misspelt name shows now and not in a week.
  std::vector<api::RunView> runs;
  for (const std::string& name : given.runs) {
    INSPAN_TRY(run, client->call(api::kShowRun, {.run = name}));
    runs.push_back(std::move(run));
  }
  int code = 0;
  for (api::RunView& run : runs) {
    if (!is_final(run.status) && is_terminal(STDERR_FILENO))
      note(fmt::format("waiting for {}, which is {}", run.name, name_of(run.status)));
    INSPAN_TRY(over, wait_until_over(*client, run));
    run = std::move(over);
    if (!given.json) print(outcome_text(run) + "\n");
    if (code == 0) code = exit_code_of(run);
  }
  if (given.json) print_json(runs);
  return code;
}

}  // namespace

flags::Command wait_command() {
  const auto given = std::make_shared<Given>();
  return with_common({.name = "wait",
                      .summary = "Wait until runs are over, and exit with the first code that is not 0",
                      .examples = "It waits through restarts of the server.\n\nExample:\n  inspan wait prepare && "
                                  "inspan apply -y -f train.yml",
                      .options = {{"RUN", &given->runs, "", "Runs' names or ids", true, flags::Offers::runs}},
                      .failure_code = kCouldNotRun},
                     given, wait);
}

}  // namespace inspan::cli
