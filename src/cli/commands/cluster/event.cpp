// `inspan event` lists the event log, and can follow it.
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::optional<std::string> run;
  std::optional<std::string> since;
  std::optional<int> last;
  bool watch = false;
};

// Formats an event with fixed widths and not as a table, since lines that come later must line up too.
std::string line_of(const Event& event) {
  const std::string subject = event.run.value_or(event.node.value_or(event.project.value_or("cluster")));
  return fmt::format("{}  {:<15} {}: {}{}\n", painted(local_time(event.time), Colour::dim), event.kind,
                     painted(subject, Colour::bold), event.message,
                     event.actor ? fmt::format(" (by {})", *event.actor) : "");
}

Result<int> list_events(const Given& given) {
  api::EventParams params{.run = given.run, .limit = given.last.value_or(100)};
  if (params.limit < 1 || params.limit > api::kLargestPage) {
    return fail(ErrorKind::invalid, "-n takes 1 to {}; --since has no such limit", api::kLargestPage);
  }
  if (given.since) {
    INSPAN_TRY(since, moment_of("--since", *given.since));
    params.since = since;
  }
  if (given.since && !given.last) {
    params.after = 0;
    params.limit = api::kLargestPage;
  }
  INSPAN_TRY(client, Client::open(given.project));
  std::vector<Event> all;
  for (bool more = true; more;) {
    INSPAN_TRY(events, client->call(api::kEvents, params, {}, given.watch ? kWaiting : Sending()));
    for (const Event& event : events) {
      if (!given.json) print(line_of(event));
      if (given.json && given.watch) print_json(event, Layout::line);
      if (given.json && !given.watch) all.push_back(event);
    }
    more = given.watch || (params.after && std::ssize(events) == params.limit);
    params.after = events.empty() ? params.after.value_or(0) : events.back().id;
    params.limit = api::kLargestPage;
    params.wait = given.watch;
  }
  if (given.json) print_json(all);
  return 0;
}

}  // namespace

flags::Command event_command() {
  const auto given = std::make_shared<Given>();
  return with_common(
      {.name = "event",
       .summary = "List what has happened to runs and nodes, oldest first",
       .examples = "Examples:\n  inspan event --since 2h\n  inspan event --run train -w",
       .options = {{"--run", &given->run, "RUN", "Only this run's events", false, flags::Offers::runs},
                   {"--since", &given->since, "WHEN", "From so long ago (2h), or from a time (RFC 3339)"},
                   {"-n,--last", &given->last, "N", "The latest N (default: 100)"},
                   {"-w,--watch", &given->watch, "", "Keep printing new ones"}}},
      given, list_events);
}

}  // namespace inspan::cli
