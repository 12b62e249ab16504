// `inspan stop` stops runs, and waits until their processes are gone.
#include <unistd.h>

#include <algorithm>

#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "client/follow.h"
#include "term/prompt.h"

namespace inspan::cli {
namespace {

struct StopArgs : CommonArgs {
  std::vector<std::string> runs;
  bool yes = false;
  bool abort = false;
  bool detach = false;
};

Result<int> stop_named_runs(const StopArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(named, client::look_up_each(*client, args.runs));
  std::vector<std::string> active;
  for (const std::optional<api::RunView>& run : named) {
    if (run && !is_final(run->status)) active.push_back(run->name);
  }
  INSPAN_CHECK(term::require_consent(args.yes || active.empty(), fmt::format("Stop {}?", listed(active)),
                                     "nothing was stopped"));

  std::vector<api::RunView> runs;
  for (const std::optional<api::RunView>& run : named) {
    if (!run) continue;
    Result<api::RunView> stopping = client->call(api::kStop, {.run = to_text(run->id)}, {args.abort});
    if (stopping) {
      runs.push_back(std::move(*stopping));
    } else {
      note(fmt::format("{} was not stopped: {}", run->name, stopping.error().message));
    }
  }
  for (api::RunView& run : runs) {
    if (!args.detach && !is_final(run.status)) {
      if (term::is_terminal(STDERR_FILENO)) note(fmt::format("waiting for {} to end", run.name));
      const Result<api::RunView> last = client::wait_until_over_or_stuck(*client, run);
      if (!last)
        note(fmt::format("{} is being stopped, but waiting for it to end failed: {}", run.name, last.error().message));
      run = last.value_or(run);
    }
    if (!args.json) print(client::outcome_text(run) + "\n");
  }
  if (args.json) print_json(runs);
  const bool ended = args.detach || std::ranges::all_of(runs, is_final, &api::RunView::status);
  return ended && runs.size() == named.size() ? 0 : flags::kFailure;
}

}  // namespace

Result<int> stop_runs(std::vector<std::string> runs, const CommonArgs& common, bool yes) {
  return stop_named_runs({common, std::move(runs), yes});
}

flags::Command stop_command() {
  const auto args = std::make_shared<StopArgs>();
  return with_common_flags(
      {.name = "stop",
       .summary = "Stop runs, and wait until their processes are gone",
       .examples = "A job gets SIGINT, and SIGKILL after its stop_duration.\n\nExample:\n  inspan stop train -y",
       .options = {{"RUN", &args->runs, "", "Runs' names or ids", true, flags::Completion::runs},
                   {"-y,--yes", &args->yes, "", "Do not ask for confirmation"},
                   {"-x,--abort", &args->abort, "", "Kill at once, with no grace period"},
                   {"-d,--detach", &args->detach, "", "Do not wait for the runs to end"}}},
      args, stop_named_runs);
}

}  // namespace inspan::cli
