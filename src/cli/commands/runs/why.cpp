#include "cli/commands/runs/why.h"

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"

namespace inspan::cli {
namespace {

struct WhyArgs : CommonArgs {
  std::string run;
};

std::string from_now(Time time) {
  const Duration left = std::chrono::ceil<std::chrono::seconds>(time - os::now());
  return left.count() > 0 ? "within " + to_text(left) : "any moment";
}

std::string holders_text(const std::vector<api::HolderView>& holders) {
  Table table({{"HELD BY"},
               {"PROJECT"},
               {"GPUS", Fit::right},
               {"CORES", Fit::right},
               {"MEMORY", Fit::right},
               {"FIRST ENDS"},
               {"RUNS", Fit::shrink}});
  for (const api::HolderView& holder : holders) {
    const auto more = holder.runs - std::ssize(holder.names);
    table.add({holder.user, holder.project, number_text(holder.granted.gpus), number_text(holder.granted.cpus),
               size_text(holder.granted.memory_bytes), holder.first_end ? from_now(*holder.first_end) : "no limit",
               holder.names.empty()
                   ? counted(holder.runs, "run")
                   : joined(holder.names, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "")});
  }
  return table.empty() ? "" : "\n" + table.render();
}

Result<int> why(const WhyArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(answer, client->call(api::kWhy, {.run = args.run}));
  if (args.json) {
    print_json(answer);
  } else if (answer.reasons.empty()) {
    INSPAN_TRY(run, client->call(api::kShowRun, {.run = args.run}));
    print(fmt::format("{0} is not waiting: it is {1}{2}. `inspan show {0}` has more.\n", answer.run,
                      name_of(run.status), run.reason ? "; " + *run.reason : ""));
  } else {
    Table facts({{""}, {"", Fit::wrap}});
    facts.add({{"Run", Colour::bold}, answer.run});
    for (const api::Reason& reason : answer.reasons) {
      facts.add({{&reason == answer.reasons.data() ? "Waits because" : "and", Colour::bold},
                 {reason.message, Colour::yellow}});
    }
    add_forecast_rows(answer, facts);
    print(facts.render() + holders_text(answer.holders));
  }
  return 0;
}

}  // namespace

void add_forecast_rows(const api::Why& why, Table& facts) {
  const auto add = [&](const char* label, Cell value) { facts.add({{label, Colour::bold}, std::move(value)}); };
  if (why.position) {
    add("Position",
        fmt::format("{} of {}{}", *why.position, *why.queue_length, why.guaranteed ? " for its project's cells" : ""));
  }
  if (why.estimated_start) {
    add("Estimated start", fmt::format("{} (by {}), unless other runs come ahead of it", from_now(*why.estimated_start),
                                       local_time(*why.estimated_start)));
  } else if (why.position && why.reasons.front().kind != "launch") {
    add("Estimated start", "unknown: it cannot be worked out from the time limits of the runs ahead");
  }
  for (const std::string& change : why.changes) {
    add(&change == why.changes.data() ? "Would start now" : "or", {change, Colour::green});
  }
}

flags::Command why_command() {
  const auto args = std::make_shared<WhyArgs>();
  return with_common_flags({.name = "why",
                            .summary = "Explain why a run is waiting, and when it may start",
                            .examples = "Example:\n  inspan why train",
                            .options = {run_argument(args->run)}},
                           args, why);
}

}  // namespace inspan::cli
