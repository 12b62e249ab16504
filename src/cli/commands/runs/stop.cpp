// `inspan stop` stops runs, and waits until their processes are gone.
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/commands/runs/run_list.h"
#include "cli/commands/runs/slurm_flags.h"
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
  bool all = false;
  bool all_users = false;
  std::optional<std::string> user;
  std::optional<std::string> status;
};

// The runs to stop. A name that means no run has an empty entry.
using RunsToStop = std::vector<std::optional<api::RunView>>;

Result<> check_choice_of_runs(const StopArgs& args) {
  if (args.all && !args.runs.empty()) return fail(ErrorKind::invalid, "give runs or --all, not both");
  if (!args.all && (args.user || args.all_users || args.status))
    return fail(ErrorKind::invalid, "--user, --all-users and --status need --all");
  if (!args.all && args.runs.empty()) return fail(ErrorKind::invalid, "RUN is required, or --all for all your runs");
  if (args.user && args.all_users) return fail(ErrorKind::invalid, "give --user or --all-users, not both");
  // An empty name, as from a shell variable that is not set, would match every user.
  if (args.user == "") return fail(ErrorKind::invalid, "--user: the name is empty");
  INSPAN_TRY(status, parse_status_flag(args.status));
  if (status && is_final(*status))
    return fail(ErrorKind::invalid, "--status: a run that is {} has ended", name_of(*status));
  return {};
}

// Lists the runs that --all means, and asks. Only these are stopped, and not one that is submitted meanwhile.
Result<RunsToStop> confirm_all_runs(Client& client, const StopArgs& args) {
  constexpr std::size_t kMaxRunsListed = 30;
  INSPAN_TRY(status, parse_status_flag(args.status));
  api::ListParams filter{.user = args.user, .status = status};
  if (!args.user && !args.all_users) filter.mine = true;
  INSPAN_TRY(runs, fetch_runs(client, filter, SIZE_MAX));
  if (runs.empty()) {
    note(filter.mine && !status ? "you have no unfinished run in this project" : "no unfinished run matches");
    return RunsToStop();
  }
  // Waiting runs are stopped first, so that none starts in the room that the others leave.
  std::ranges::stable_partition(runs, [](const api::RunView& run) { return run.status == Status::pending; });
  std::string list =
      fmt::format("this stops {} in project {}:", counted(std::ssize(runs), "run"), runs.front().project);
  for (const api::RunView& run : std::span(runs).first(std::min(runs.size(), kMaxRunsListed)))
    list += fmt::format("\n  {} (id {}), {}'s, {}", run.name, run.id, run.user, name_of(run.status));
  if (runs.size() > kMaxRunsListed) list += fmt::format("\n  and {} more", runs.size() - kMaxRunsListed);
  note(list);
  INSPAN_CHECK(term::require_consent(args.yes, runs.size() == 1 ? "Stop it?" : "Stop them?", "nothing was stopped"));
  return RunsToStop(std::make_move_iterator(runs.begin()), std::make_move_iterator(runs.end()));
}

Result<RunsToStop> confirm_named_runs(Client& client, const StopArgs& args) {
  INSPAN_TRY(named, client::look_up_each(client, args.runs));
  std::vector<std::string> active;
  for (const std::optional<api::RunView>& run : named) {
    if (run && !is_final(run->status)) active.push_back(run->name);
  }
  INSPAN_CHECK(term::require_consent(args.yes || active.empty(), fmt::format("Stop {}?", listed(active)),
                                     "nothing was stopped"));
  return std::move(named);
}

Result<int> stop_chosen_runs(const StopArgs& args) {
  INSPAN_CHECK(check_choice_of_runs(args));
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(named, args.all ? confirm_all_runs(*client, args) : confirm_named_runs(*client, args));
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
  return stop_chosen_runs({common, std::move(runs), yes});
}

flags::Command stop_command() {
  const auto args = std::make_shared<StopArgs>();
  return with_common_flags(
      {.name = "stop",
       .summary = "Stop runs, and wait until their processes are gone",
       .examples = "A job gets SIGINT, and SIGKILL after its stop_duration.\n\nExamples:\n  inspan stop train -y\n  "
                   "inspan stop --all --status pending",
       .options = {{"RUN", &args->runs, "", "Runs' names or ids", false, flags::Completion::runs},
                   {"--all", &args->all, "", "Stop all your own unfinished runs in the project"},
                   {"-u,--user", &args->user, "NAME", "With --all: stop this user's runs instead"},
                   {"--all-users", &args->all_users, "", "With --all: stop everyone's runs in the project"},
                   {"--status", &args->status, "STATUS",
                    "With --all: stop only runs with this status, such as pending"},
                   {"-y,--yes", &args->yes, "", "Do not ask for confirmation"},
                   {"-x,--abort", &args->abort, "", "Kill at once, with no grace period"},
                   {"-d,--detach", &args->detach, "", "Do not wait for the runs to end"}},
       .hint_for_flag = hint_for_squeue_flag},
      args, stop_chosen_runs);
}

}  // namespace inspan::cli
