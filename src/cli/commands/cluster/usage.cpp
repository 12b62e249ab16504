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

struct Given : Common {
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

Result<> usage_over_period(Client& client, const Given& given) {
  if (given.csv && given.json) return fail(ErrorKind::invalid, "give --csv or --json, not both");
  if (given.waste && given.by) return fail(ErrorKind::invalid, "--waste is by run, so it takes no --by");
  const bool is_table = !given.csv && !given.json;
  api::LedgerParams question{
      .waste = given.waste, .in_project = given.project, .user = given.user, .node = given.node, .fleet = given.fleet};
  if (given.by && !boost::describe::enum_from_string(given.by->c_str(), question.by))
    return fail(ErrorKind::invalid, "--by takes project, user, run, node, fleet, day or hour");
  question.limit =
      given.limit.value_or(is_table && (given.waste || question.by == api::UsageBy::run) ? 20 : api::kMostUsageRows);
  if (given.until) {
    INSPAN_TRY(until, moment_of("--until", *given.until));
    question.until = until;
  }
  INSPAN_TRY(since, given.since ? moment_of("--since", *given.since)
                                : question.until.value_or(os::now()) - std::chrono::days(7));
  question.since = since;
  INSPAN_TRY(report, client.call(api::kLedger, question));
  if (given.json) {
    print_json(report);
  } else if (given.waste) {
    print(given.csv ? waste_csv(report) : waste_text(report));
  } else {
    print(given.csv ? period_csv(report) : period_text(report));
  }
  for (const auto& [key, name] : {std::pair("user", given.user), {"node", given.node}, {"fleet", given.fleet}}) {
    if (name && report.total.job_hours == 0)
      note(fmt::format("no job matches --{0} {1}; `inspan usage --by {0}` lists the names", key, printable(*name)));
  }
  if (given.csv && given.waste && report.others) note("more runs have wasted GPU time than --limit allows");
  return {};
}

Result<> usage(Client& client, const Given& given) {
  if (given.what && !given.trace) return fail(ErrorKind::invalid, "WHAT goes with --trace");
  if (given.trace && given.json) return fail(ErrorKind::invalid, "give --trace or --json, not both");
  if (given.trace && given.is_of_period()) return fail(ErrorKind::invalid, "--trace goes only with --project");
  if (given.is_of_period()) return usage_over_period(client, given);
  INSPAN_TRY(all, client.call(api::kUsage));
  if (given.project)
    std::erase_if(all.projects, [&](const api::ProjectUsage& each) { return each.name != given.project; });
  if (given.project && all.projects.empty())
    return fail(ErrorKind::not_found, "you are in no project '{}'", *given.project);
  if (given.trace) return print_trace(client, given.what.value_or("jobs"), given.project);
  given.json ? print_json(all) : print(usage_text(all));
  return {};
}

}  // namespace

flags::Command usage_command() {
  const auto given = std::make_shared<Given>();
  return connected(
      {.name = "usage",
       .summary = "Show what is requested, granted and used: now, or over a period",
       .examples =
           "With no flag, it shows each project as it is now. A period is the last 7 days unless you give one.\n\n"
           "Examples:\n  inspan usage\n  inspan usage --since 30d --by user\n"
           "  inspan usage --since 2026-01-01 --until 2026-02-01 --csv > january.csv\n  inspan usage --waste\n"
           "  inspan usage --trace > jobs.csv",
       .options = {{"WHAT", &given->what, "", "With --trace: jobs (default), nodes or projects"},
                   {"--since", &given->since, "WHEN", "From so long ago, or from a date or time in UTC"},
                   {"--until", &given->until, "WHEN", "Up to then (default: now)"},
                   {"--by", &given->by, "KEY", "project (default), user, run, node, fleet, day or hour"},
                   {"--waste", &given->waste, "", "Rank unused GPUs, and busy ones with idle SMs, by what they cost"},
                   {"--user", &given->user, "NAME", "Only this user's jobs"},
                   {"--node", &given->node, "NAME", "Only those on this node"},
                   {"--fleet", &given->fleet, "NAME", "Only those in this fleet"},
                   {"-n,--limit", &given->limit, "N",
                    "So many rows, and one for the others (default: 20 runs in a table)"},
                   {"--csv", &given->csv, "", "Print CSV"},
                   {"--trace", &given->trace, "",
                    "Print the cluster's history for `inspan simulate` (administrators only)"},
                   {"--project", &given->project, "NAME", "Only this project"},
                   json_option(*given)}},
      given, usage);
}

}  // namespace inspan::cli
