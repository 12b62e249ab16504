// `inspan event` lists the event log, and can follow it.
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct EventArgs : CommonArgs {
  std::optional<std::string> run;
  std::optional<std::string> since;
  std::optional<int> last;
  bool watch = false;
};

// Formats an event with fixed widths and not as a table, since lines that come later must line up too.
std::string line_of(const Event& event) {
  const std::string subject = event.run.value_or(event.node.value_or(event.project.value_or("cluster")));
  return fmt::format("{}  {:<15} {}: {}{}\n", coloured(local_time(event.time), Colour::dim), event.kind,
                     coloured(subject, Colour::bold), event.message,
                     event.actor ? fmt::format(" (by {})", *event.actor) : "");
}

Result<int> list_events(const EventArgs& args) {
  api::EventParams params{.run = args.run, .limit = args.last.value_or(100)};
  if (params.limit < 1 || params.limit > api::kMaxPageSize) {
    return fail(ErrorKind::invalid, "-n takes 1 to {}; --since has no such limit", api::kMaxPageSize);
  }
  if (args.since) {
    INSPAN_TRY(since, parse_time_flag("--since", *args.since));
    params.since = since;
  }
  if (args.since && !args.last) {
    params.after = 0;
    params.limit = api::kMaxPageSize;
  }
  INSPAN_TRY(client, Client::open(args.project));
  std::vector<Event> all;
  for (bool more = true; more;) {
    INSPAN_TRY(events, client->call(api::kEvents, params, {}, args.watch ? kLongPoll : RequestOptions()));
    for (const Event& event : events) {
      if (!args.json) print(line_of(event));
      if (args.json && args.watch) print_json(event, term::JsonLayout::line);
      if (args.json && !args.watch) all.push_back(event);
    }
    more = args.watch || (params.after && std::ssize(events) == params.limit);
    params.after = events.empty() ? params.after.value_or(0) : events.back().id;
    params.limit = api::kMaxPageSize;
    params.wait = args.watch;
  }
  if (args.json) print_json(all);
  return 0;
}

}  // namespace

flags::Command event_command() {
  const auto args = std::make_shared<EventArgs>();
  return with_common_flags(
      {.name = "event",
       .summary = "List what has happened to runs and nodes, oldest first",
       .examples = "Examples:\n  inspan event --since 2h\n  inspan event --run train -w",
       .options = {{"--run", &args->run, "RUN", "Only this run's events", false, flags::Completion::runs},
                   {"--since", &args->since, "WHEN", "Start at an age (2h), a date (2026-01-31) or an RFC 3339 time"},
                   {"-n,--last", &args->last, "N", "Show the latest N events (default: 100)"},
                   {"-w,--watch", &args->watch, "", "Keep printing new events"}}},
      args, list_events);
}

}  // namespace inspan::cli
