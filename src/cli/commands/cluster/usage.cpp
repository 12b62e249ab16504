// `inspan usage` shows what is requested, granted and used, either now or over a period.
#include "protocol/api/usage.h"

#include <boost/describe/enum_from_string.hpp>

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "cli/commands/cluster/trace.h"
#include "cli/views/usage_view.h"

namespace inspan::cli {
namespace {

struct UsageArgs : CommonArgs {
  bool trace = false;
  std::optional<std::string> what;
  std::optional<std::string> since;
  std::optional<std::string> until;
  std::optional<std::string> by;
  std::optional<std::string> user;
  std::optional<std::string> node;
  std::optional<std::string> fleet;
  std::optional<int> limit;
  bool waste = false;
  bool csv = false;

  bool is_of_period() const { return since || until || by || user || node || fleet || limit || waste || csv; }
};

std::string usage_text(const api::Usage& usage) {
  Table table({{"PROJECT"},
               {""},
               {"GUARANTEED", Fit::right},
               {"LIMIT", Fit::right},
               {"REQUESTED", Fit::right},
               {"GRANTED", Fit::right},
               {"IN CELLS", Fit::right},
               {"USED", Fit::right},
               {"WAITING", Fit::right}});
  std::string warnings;
  for (const api::ProjectUsage& project : usage.projects) {
    const auto add = [&](const std::string& name, const char* label, const auto& text) {
      table.add({name, label, text(project.guaranteed), text(project.limit), text(project.requested),
                 text(project.granted), text(project.in_cells), text(project.used), text(project.waiting)});
    };
    add(project.name, "gpus", [](const api::Amounts& amounts) { return number_text(amounts.gpus); });
    add("", "cores", [](const api::Amounts& amounts) { return number_text(amounts.cpus); });
    add("", "memory", [](const api::Amounts& amounts) { return size_text(amounts.memory_bytes); });
    for (const std::string& cause : project.shortfall) {
      warnings +=
          paragraph(fmt::format("warning: the guarantee of {} is short by {}", project.name, cause), Colour::yellow);
    }
  }
  return table.empty() ? "You are in no project.\n" : table.render() + (warnings.empty() ? "" : "\n" + warnings);
}

Result<> usage_over_period(Client& client, const UsageArgs& args) {
  if (args.csv && args.json) return fail(ErrorKind::invalid, "give --csv or --json, not both");
  if (args.waste && args.by)
    return fail(ErrorKind::invalid, "--waste always lists runs, so it cannot be combined with --by");
  const bool is_table = !args.csv && !args.json;
  api::LedgerParams params{
      .waste = args.waste, .in_project = args.project, .user = args.user, .node = args.node, .fleet = args.fleet};
  if (args.by && !boost::describe::enum_from_string(args.by->c_str(), params.by))
    return fail(ErrorKind::invalid, "--by takes project, user, run, node, fleet, day or hour");
  params.limit =
      args.limit.value_or(is_table && (args.waste || params.by == api::UsageBy::run) ? 20 : api::kMaxUsageRows);
  if (args.until) {
    INSPAN_TRY(until, parse_time_flag("--until", *args.until));
    params.until = until;
  }
  INSPAN_TRY(since, args.since ? parse_time_flag("--since", *args.since)
                               : params.until.value_or(os::now()) - std::chrono::days(7));
  params.since = since;
  INSPAN_TRY(report, client.call(api::kLedger, params));
  if (args.json) {
    print_json(report);
  } else if (args.waste) {
    print(args.csv ? waste_csv(report) : waste_text(report));
  } else {
    print(args.csv ? period_csv(report) : period_text(report));
  }
  for (const auto& [key, name] : {std::pair("user", args.user), {"node", args.node}, {"fleet", args.fleet}}) {
    if (name && report.total.job_hours == 0)
      note(fmt::format("no job matches --{0} {1}; `inspan usage --by {0}` lists the names", key, printable(*name)));
  }
  if (args.csv && args.waste && report.others) note("more runs have wasted GPU time; raise --limit to list them");
  return {};
}

Result<> usage(Client& client, const UsageArgs& args) {
  if (args.what && !args.trace) return fail(ErrorKind::invalid, "the argument WHAT needs --trace");
  if (args.trace && args.json) return fail(ErrorKind::invalid, "give --trace or --json, not both");
  if (args.trace && args.is_of_period()) return fail(ErrorKind::invalid, "--trace can be combined only with --project");
  if (args.is_of_period()) return usage_over_period(client, args);
  INSPAN_TRY(all, client.call(api::kUsage));
  if (args.project)
    std::erase_if(all.projects, [&](const api::ProjectUsage& each) { return each.name != args.project; });
  if (args.project && all.projects.empty())
    return fail(ErrorKind::not_found, "you are in no project '{}'", *args.project);
  if (args.trace) return print_trace(client, args.what.value_or("jobs"), args.project);
  args.json ? print_json(all) : print(usage_text(all));
  return {};
}

}  // namespace

flags::Command usage_command() {
  const auto args = std::make_shared<UsageArgs>();
  return with_client(
      {.name = "usage",
       .summary = "Show resource use and cost, now or over a period",
       .examples = "With no flag, it shows what each project requests, is granted and uses now. A report on a period "
                   "covers the last 7 days by default.\n\n"
                   "Examples:\n  inspan usage\n  inspan usage --since 30d --by user\n"
                   "  inspan usage --since 2026-01-01 --until 2026-02-01 --csv > january.csv\n  inspan usage --waste\n"
                   "  inspan usage --trace > jobs.csv",
       .options = {{"WHAT", &args->what, "", "With --trace: jobs (default), nodes or projects"},
                   {"--since", &args->since, "WHEN", "The start of the period: an age (30d), or a date or time in UTC"},
                   {"--until", &args->until, "WHEN", "The end of the period (default: now)"},
                   {"--by", &args->by, "KEY", "Group by project (default), user, run, node, fleet, day or hour"},
                   {"--waste", &args->waste, "", "List the runs that left GPUs idle or nearly idle, costliest first"},
                   {"--user", &args->user, "NAME", "Only this user's jobs"},
                   {"--node", &args->node, "NAME", "Only jobs on this node"},
                   {"--fleet", &args->fleet, "NAME", "Only jobs in this fleet"},
                   {"-n,--limit", &args->limit, "N",
                    "Show N rows, and sum the rest in one more (default: 20 in a table of runs)"},
                   {"--csv", &args->csv, "", "Print CSV"},
                   {"--trace", &args->trace, "",
                    "Print the cluster's history for `inspan simulate` (administrators only)"},
                   {"--project", &args->project, "NAME", "Only this project"},
                   json_option(*args)}},
      args, usage);
}

}  // namespace inspan::cli
