// `inspan metrics` shows a run's CPU, memory and GPU use against its grant.
#include "base/os/system.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "cli/views/metrics_view.h"

namespace inspan::cli {
namespace {

constexpr int kPointsForSparklines = 200;

struct MetricsArgs : CommonArgs {
  std::string run;
  bool watch = false;
  std::optional<int> job;
  std::optional<int> attempt;
};

Result<int> show_metrics(const MetricsArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  api::MetricsParams params{.run = args.run, .job = args.job, .attempt = args.attempt};
  if (!args.json || args.watch) params.points = kPointsForSparklines;
  term::LiveView live;
  while (true) {
    const auto next = os::Steady::now() + std::chrono::seconds(1);
    INSPAN_TRY(metrics, client->call(api::kRunMetrics, params, {}, args.watch ? kLongPoll : RequestOptions()));
    const bool last = !args.watch || is_final(metrics.status);
    if (args.json) {
      print_json(metrics, args.watch ? term::JsonLayout::line : term::JsonLayout::document);
    } else {
      args.watch ? live.show(metrics_text(metrics), last) : print(metrics_text(metrics));
    }
    if (last) return 0;
    params.run = to_text(metrics.id);
    client->sleep(std::chrono::ceil<Duration>(next - os::Steady::now()));
  }
}

}  // namespace

flags::Command metrics_command() {
  const auto args = std::make_shared<MetricsArgs>();
  return with_common_flags(
      {.name = "metrics",
       .summary = "Show how much of its CPU, memory and GPU a run uses",
       .examples =
           "Memory is the working set, without page cache. Each small graph covers the whole attempt and shows peaks. "
           "A finished run shows averages and peaks.\n\nExample:\n  inspan metrics train -w",
       .options = {run_argument(args->run),
                   {"-w,--watch", &args->watch, "", "Update every second until the run is over"},
                   {"--job", &args->job, "N", "Only this job"},
                   {"--attempt", &args->attempt, "N", "Which attempt, from 1 (default: the latest)"}}},
      args, show_metrics);
}

}  // namespace inspan::cli
