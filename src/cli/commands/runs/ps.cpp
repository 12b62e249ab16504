// `inspan ps` lists runs.
#include <algorithm>
#include <set>

#include <boost/algorithm/string/replace.hpp>

#include "base/os/system.h"
#include "cli/commands.h"
#include "cli/commands/cluster/admin.h"
#include "cli/commands/runs/run_list.h"
#include "cli/commands/runs/slurm_flags.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"
#include "cli/views/service_view.h"

namespace inspan::cli {
namespace {

constexpr int kRowsInTable = 100;

struct PsArgs : CommonArgs {
  bool all = false;
  bool watch = false;
  bool verbose = false;
  std::optional<int> last;
  std::optional<std::string> of;
  bool mine = false;
  bool all_projects = false;
  std::optional<std::string> user;
  std::optional<std::string> status;
  std::optional<std::string> since;
  std::optional<std::string> search;
};

Result<api::ListParams> filter_of(const PsArgs& args) {
  if (args.mine && args.user) return fail(ErrorKind::invalid, "give --mine or --user, not both");
  if (args.all_projects && (args.project || args.of))
    return fail(ErrorKind::invalid, "give --all-projects or {}, not both", args.of ? "--of" : "--project");
  INSPAN_TRY(status, parse_status_flag(args.status));
  api::ListParams filter{.all = args.all || args.last || args.since,
                         .of = args.of,
                         .search = args.search,
                         .user = args.user,
                         .status = status};
  if (args.mine) filter.mine = true;
  if (args.all_projects) filter.all_projects = true;
  if (args.since) {
    INSPAN_TRY(since, parse_time_flag("--since", *args.since));
    filter.since = since;
  }
  return filter;
}

std::string reason_of(const api::RunView& run) {
  const bool is_called = run.service && run.service->traffic.requests > 0;
  return run.reason.value_or("") + (is_called ? "; " + traffic_text(run.service->traffic) : "");
}

std::vector<Cell> row_of(const api::RunView& run, const PsArgs& args) {
  const bool verbose = args.verbose;
  const api::JobView& first = run.jobs.front();
  const bool placed = first.node && run.status != Status::pending;
  double gpus = 0;
  for (const api::JobView& job : run.jobs) gpus += job.granted.gpus.value_or(0);
  const auto with_gpus = std::ranges::find_if(run.jobs, [](const api::JobView& job) { return !job.devices.empty(); });
  const std::string others = run.jobs.size() > 1 ? fmt::format("+{}", run.jobs.size() - 1) : "";
  std::string where = placed ? *first.node + others : kUnknown;
  std::string held =
      placed && gpus > 0 ? fmt::format("{}:{}", with_gpus->devices.front().name, number_text(gpus)) : kUnknown;
  std::set<std::string> nodes;
  for (const api::ReplicaView& replica : run.service ? run.service->replicas : std::vector<api::ReplicaView>()) {
    if (!replica.node) continue;
    nodes.insert(*replica.node);
    gpus += replica.gpus;
    where = *nodes.begin() + (nodes.size() > 1 ? fmt::format("+{}", nodes.size() - 1) : "");
    if (gpus > 0) held = number_text(gpus);
  }
  // A run finishes when the server hears of its end, which can be long after its jobs have ended.
  std::optional<Time> ended_at;
  for (const api::JobView& job : run.jobs) ended_at = std::max(ended_at, job.finished_at);
  const Time end = run.finished_at ? ended_at.value_or(*run.finished_at) : os::now();
  const Duration time = std::max(end - first.started_at.value_or(Time()), Duration());
  return {to_text(run.id),
          run.name,
          args.all_projects ? run.project : "",
          run.user,
          status_cell(run.status),
          where,
          held,
          placed && first.started_at
              ? to_text(is_final(run.status) ? time : std::chrono::floor<std::chrono::seconds>(time))
              : kUnknown,
          ago(run.submitted_at),
          verbose ? run.resources : "",
          verbose ? boost::replace_all_copy(run.command, "\n", "; ") : "",
          verbose && run.service ? run.service->url.value_or("") : "",
          reason_of(run)};
}

Result<std::string> table_text(Client& client, const PsArgs& args, api::ListParams filter,
                               const RequestOptions& request_options) {
  const std::size_t max_count = args.last.value_or(kRowsInTable);
  INSPAN_TRY(runs, fetch_runs(client, filter, max_count + 1, request_options));
  std::string footer;
  if (runs.size() > max_count) {
    runs.pop_back();
    if (!args.last) footer = fmt::format("These are the latest {}; -n shows more.", max_count);
  }
  const bool is_filtered = args.mine || args.user || args.status || args.since || args.search;
  if (runs.empty() && !filter.all && !filter.status) {
    filter.all = true;
    INSPAN_TRY(latest, fetch_runs(client, filter, 1, request_options));
    runs = std::move(latest);
    footer =
        fmt::format("No {}run is active; this is the latest, and -a shows the others.", is_filtered ? "such " : "");
  }
  if (runs.empty()) return is_filtered ? "No run matches.\n" : "No runs yet. Try: inspan run -- echo hello\n";
  Table table({{"ID"},
               {"NAME"},
               {"PROJECT"},
               {"USER", Fit::hideable},
               {"STATUS"},
               {"NODE", Fit::shrink},
               {"GPU"},
               {"TIME"},
               {"SUBMITTED", Fit::hideable},
               {"RESOURCES", Fit::shrink},
               {"COMMAND", Fit::shrink},
               {"ADDRESS"},
               {"REASON", Fit::shrink}});
  for (const api::RunView& run : runs) table.add(row_of(run, args));
  return table.render() + (footer.empty() ? "" : coloured(footer, Colour::dim) + "\n");
}

Result<int> ps(const PsArgs& args) {
  if (args.last == 0) return fail(ErrorKind::invalid, "-n takes 1 or more");
  INSPAN_TRY(filter, filter_of(args));
  INSPAN_TRY(client, Client::open(args.project));
  const RequestOptions request_options = args.watch ? kLongPoll : RequestOptions();
  term::LiveView live;
  while (true) {
    if (args.json) {
      INSPAN_TRY(runs, fetch_runs(*client, filter, args.last.value_or(INT32_MAX), request_options));
      print_json(runs, args.watch ? term::JsonLayout::line : term::JsonLayout::document);
    } else {
      INSPAN_TRY(text, table_text(*client, args, filter, request_options));
      args.watch ? live.show(text) : print(text);
    }
    if (!args.watch) return 0;
    client->sleep(std::chrono::seconds(1));
  }
}

}  // namespace

flags::Command ps_command() {
  const auto args = std::make_shared<PsArgs>();
  return with_common_flags(
      {.name = "ps",
       .summary = "List runs that have not finished, newest first",
       .examples = "Examples:\n  inspan ps -w\n  inspan ps --mine --status failed --since 7d\n  inspan ps -a --json",
       .options = {{"-a,--all", &args->all, "", "Include finished runs"},
                   {"-n,--last", &args->last, "N", "The latest N runs, finished or not"},
                   {"--mine", &args->mine, "", "Only your own runs"},
                   {"-u,--user", &args->user, "NAME", "Only this user's runs"},
                   {"--status", &args->status, "STATUS",
                    "Only runs with this status, such as pending, running or failed"},
                   {"--since", &args->since, "WHEN",
                    "Only runs submitted since then, finished or not: an age (7d), or a date or time in UTC"},
                   {"--search", &args->search, "TEXT", "Only runs with this text in their name, user or command"},
                   {"--all-projects", &args->all_projects, "", "List the runs of every project that you can see"},
                   {"--of", &args->of, "RUN",
                    "List the runs of this array or schedule, or the replicas of this service", false,
                    flags::Completion::runs},
                   {"-v,--verbose", &args->verbose, "", "Add each run's resources, command and address"},
                   {"-w,--watch", &args->watch, "", "Update every second"}},
       .hint_for_flag = hint_for_squeue_flag},
      args, ps);
}

}  // namespace inspan::cli
