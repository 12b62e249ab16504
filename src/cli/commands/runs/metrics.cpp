// `inspan metrics` shows a run's CPU, memory and GPU use against its grant.
#include "base/os/system.h"
#include "cli/commands.h"
#include "cli/views/metrics_view.h"
#include "client/client.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

constexpr int kPointsForSparklines = 200;

struct Given : Common {
  std::string run;
  bool watch = false;
  std::optional<int> job;
  std::optional<int> attempt;
};

Result<int> show_metrics(const Given& given) {
  INSPAN_TRY(client, Client::open(given.project));
  api::MetricsParams params{.run = given.run, .job = given.job, .attempt = given.attempt};
  if (!given.json || given.watch) params.points = kPointsForSparklines;
  LiveView live;
  while (true) {
    const auto next = os::Steady::now() + std::chrono::seconds(1);
    INSPAN_TRY(metrics, client->call(api::kMetrics, params, {}, given.watch ? kWaiting : Sending()));
    const bool last = !given.watch || is_final(metrics.status);
    if (given.json) {
      print_json(metrics, given.watch ? Layout::line : Layout::document);
    } else {
      given.watch ? live.show(metrics_text(metrics), last) : print(metrics_text(metrics));
    }
    if (last) return 0;
    params.run = std::to_string(metrics.id);
    client->sleep(std::chrono::ceil<Duration>(next - os::Steady::now()));
  }
}

}  // namespace

flags::Command metrics_command() {
  const auto given = std::make_shared<Given>();
  return with_common(
      {.name = "metrics",
       .summary = "Show a run's CPU, memory and GPU use against its grant",
       .examples =
           "Memory is the working set, without page cache. A sparkline spans the whole attempt and shows peaks. "
           "A finished run shows averages and peaks.\n\nExample:\n  inspan metrics train -w",
       .options = {run_argument(given->run),
                   {"-w,--watch", &given->watch, "", "Update every second until the run is over"},
                   {"--job", &given->job, "N", "Only this job"},
                   {"--attempt", &given->attempt, "N", "Which attempt, from 1 (default: the latest)"}}},
      given, show_metrics);
}

}  // namespace inspan::cli
