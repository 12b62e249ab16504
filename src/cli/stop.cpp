#include <unistd.h>

#include <algorithm>

#include "cli/asking.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/terminal.h"
#include "model/text.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::vector<std::string> runs;
  bool yes = false;
  bool abort = false;
  bool detach = false;
};

// Until it is over, or until something that waiting may not cure holds it up.
Result<api::RunView> see_out(Client& client, api::RunView run) {
  if (!is_final(run.status) && is_terminal(STDERR_FILENO)) note(fmt::format("waiting for {} to end", run.name));
  while (!is_final(run.status)) {
    INSPAN_TRY(changed, wait_for_change(client, run));
    const bool stuck = changed.version == run.version && changed.held_up;
    run = std::move(changed);
    if (stuck) break;
  }
  return run;
}

Result<int> stop(const Given& given) {
  INSPAN_TRY(client, Client::open(given.project));
  std::vector<api::RunView> runs;
  std::vector<std::string> active;
  for (const std::string& name : given.runs) {
    INSPAN_TRY(run, client->call(api::kShowRun, {.run = name}));
    if (!is_final(run.status)) active.push_back(run.name);
    runs.push_back(std::move(run));
  }
  INSPAN_CHECK(
      require_consent(given.yes || active.empty(), fmt::format("Stop {}?", listed(active)), "nothing was stopped"));

  for (api::RunView& run : runs) {
    INSPAN_TRY(stopping, client->call(api::kStop, {.run = std::to_string(run.id)}, {given.abort}));
    run = std::move(stopping);
  }
  for (api::RunView& run : runs) {
    INSPAN_TRY(last, given.detach ? run : see_out(*client, run));
    run = std::move(last);
    if (!given.json) print(outcome_text(run) + "\n");
  }
  if (given.json) print_json(runs);
  return given.detach || std::ranges::all_of(runs, is_final, &api::RunView::status) ? 0 : flags::kFailure;
}

}  // namespace

Result<int> stop_runs(std::vector<std::string> runs, const Common& common, bool yes) {
  return stop({common, std::move(runs), yes});
}

flags::Command stop_command() {
  const auto given = std::make_shared<Given>();
  return with_common(
      {.name = "stop",
       .summary = "Stop runs, and wait until their processes are gone",
       .examples = "A job gets SIGINT, and SIGKILL after its stop_duration.\n\nExample:\n  inspan stop train -y",
       .options = {{"RUN", &given->runs, "", "Runs' names or ids", true, flags::Offers::runs},
                   {"-y,--yes", &given->yes, "", "Do not ask"},
                   {"-x,--abort", &given->abort, "", "Kill at once, with no grace period"},
                   {"-d,--detach", &given->detach, "", "Do not wait"}}},
      given, stop);
}

}  // namespace inspan::cli
