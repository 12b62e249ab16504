#include "cli/commands/runs/rollout.h"

#include <unistd.h>

#include <csignal>

#include "base/os/file.h"
#include "cli/imports.h"
#include "cli/views/service_view.h"
#include "client/follow.h"

namespace inspan::cli {
namespace {

// Reports a failed rollout, with the end of the failed replica's output, which usually shows the cause.
Result<int> report_failure(Client& client, const api::RunView& run) {
  INSPAN_TRY(failed, client.call(api::kListRuns, {.limit = 1, .of = to_text(run.id), .status = Status::failed}));
  if (!failed.empty()) {
    INSPAN_TRY(log, client.call(api::kLogs, {.run = to_text(failed.front().id), .tail = kKilobyte * 2}));
    if (!log.body.empty()) note(fmt::format("the end of `inspan logs {}`:", failed.front().name));
    std::ignore = os::write_all(STDERR_FILENO, "the job's output", log.body);
  }
  note(is_final(run.status) ? client::outcome_text(run) : *run.service->setback);
  return client::exit_code_of(run);
}

// Returns the run's reason without the countdown to its next retry, which would otherwise be printed at every change.
std::string progress_text(const api::RunView& run) {
  const std::string progress = run.reason.value_or("");
  return progress.substr(0, progress.find("; trying again in"));
}

}  // namespace

Result<int> await_rollout(Client& client, api::RunView run, bool json) {
  std::string reported;
  while (!is_final(run.status) && !run.service->settled && !run.service->setback) {
    if (const std::string progress = progress_text(run); progress != std::exchange(reported, progress)) note(progress);
    client.sleep(std::chrono::milliseconds(100));
    Result<api::RunView> later = client.call(api::kShowRun, {.run = to_text(run.id)}, {}, kLongPoll);
    if (client.take_signal()) {
      note(fmt::format("{0} keeps running; see `inspan show {0}` and `inspan stop {0}`", run.name));
      return 128 + SIGINT;
    }
    INSPAN_CHECK(later);
    run = std::move(*later);
  }
  if (json) print_json(run);
  if (is_final(run.status) || run.service->setback) return report_failure(client, run);
  Table facts({{""}, {""}});
  add_access_rows(run, facts);
  if (!json)
    print(fmt::format("{} is {}: {}\n{}", run.name, run.service->wanted > 0 ? "up" : "scaled to zero",
                      run.reason.value_or(""), facts.render()));
  return 0;
}

}  // namespace inspan::cli
