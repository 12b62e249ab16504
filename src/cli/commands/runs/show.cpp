// `inspan show` prints one run: its status, its attempts, and what it requested, was granted and used.
#include <sstream>

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/commands/runs/debugger_hint.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"
#include "cli/views/service_view.h"
#include "cli/views/story_view.h"

namespace inspan::cli {
namespace {

struct ShowArgs : CommonArgs {
  std::string run;
};

std::string running_time(const api::JobView& job) {
  return job.started_at ? to_text(std::max(job.finished_at.value_or(os::now()) - *job.started_at, Duration()))
                        : kUnknown;
}

// The hints name the run as it was `typed`, since the name of an earlier run may mean a later one by now.
std::string facts_text(const api::RunView& run, const std::string& typed) {
  Table facts({{""}, {"", Fit::wrap}});
  const auto add = [&](const char* label, Cell value) {
    if (!value.text.empty()) facts.add({{label, Colour::bold}, std::move(value)});
  };
  const auto when = [](Time time) { return fmt::format("{} ({})", local_time(time), ago(time)); };
  add("Run", fmt::format("{} (id {})", run.name, run.id));
  add("Project", run.project);
  add("User", run.user);
  add("Status", status_cell(run.status));
  add("Reason", run.reason.value_or(""));
  if (run.failed_job)
    add("First cause", fmt::format("job {0}; `inspan logs {1} --job {0}` shows its output", *run.failed_job, typed));
  add("Warning", {run.warning.value_or(""), Colour::yellow});
  add_access_rows(run, facts);
  add("Exit code", run.exit_code ? std::to_string(*run.exit_code) : "");
  add("Image", printable(run.image.value_or("")));
  std::istringstream command(run.command);
  const char* label = "Command";
  for (std::string line; std::getline(command, line);) add(std::exchange(label, ""), line);
  add("Resources", run.resources);
  add("Spares", joined(run.spares, ", "));
  add("Variables", joined(run.env, ", "));
  add("Priority", run.priority == 0 ? "" : std::to_string(run.priority));
  add("Preemptible", !run.preemptible     ? ""
                     : run.evictions == 0 ? "yes"
                                          : "yes; evicted " + counted(run.evictions, "time"));
  add("Max duration", run.max_duration_ms ? to_text(*run.max_duration_ms) : "");
  add("Submitted", when(run.submitted_at));
  add("Finished", run.finished_at ? when(*run.finished_at) : "");
  add("Useful time", useful_time_text(run));
  return facts.render();
}

std::string job_text(const api::JobView& job) {
  const Cell status = status_cell(job.status);
  std::string heading = fmt::format("\nJob {}: {}", job.job, coloured(status.text, status.colour));
  if (job.node)
    heading +=
        fmt::format(" on {}{}, attempt {}", *job.node, job.guaranteed ? " in a guaranteed cell" : "", job.attempts);
  if (job.started_at) heading += fmt::format(", {} {}", job.finished_at ? "ran" : "for", running_time(job));
  if (job.price) heading += fmt::format(", at {} an hour", price_text(*job.price));
  if (job.preparing) heading += ": " + *job.preparing;
  return heading + "\n" + grant_text(job, true) + last_save_text(job) +
         (job.folder ? fmt::format("  its working folder is {}\n", *job.folder) : "") +
         (job.outputs ? "  its outputs are saved; `inspan cp` fetches them\n" : "");
}

// Lists each job's attempts, for a run that has no story, such as a replica.
std::string attempts_text(const std::vector<api::JobView>& attempts) {
  Table table(
      {{"ATTEMPT"}, {"JOB"}, {"NODE"}, {"STATUS"}, {"STARTED", Fit::hideable}, {"TIME"}, {"REASON", Fit::shrink}});
  for (const api::JobView& attempt : attempts) {
    table.add({std::to_string(attempt.attempts), std::to_string(attempt.job), *attempt.node,
               status_cell(attempt.status), attempt.started_at ? local_time(*attempt.started_at) : kUnknown,
               running_time(attempt), attempt.reason.value_or("")});
  }
  return "\n" + table.render();
}

Result<int> show(const ShowArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(run, client->call(api::kShowRun, {.run = args.run, .fresh = true}));
  if (args.json) {
    print_json(run);
    return 0;
  }
  std::string text = facts_text(run, args.run);
  if (run.service) text += replicas_text(*run.service);
  if (run.elements)
    text += fmt::format("\n`inspan ps -a --of {}` lists {}.\n", args.run,
                        run.service ? "all the replicas that it has had" : "its elements");
  for (const api::JobView& job : run.jobs) text += run.elements ? "" : job_text(job);
  for (const std::string& advice : run.advice) text += "\n" + paragraph("Advice: it " + advice, Colour::cyan);
  if (const auto hint = debugger_hint(*client, run)) text += "\n" + paragraph("Advice: it " + *hint, Colour::cyan);
  if (run.jobs.front().attempts > 1) {
    INSPAN_TRY(attempts, client->call(api::kAttempts, {.run = to_text(run.id)}));
    text += run.attempts.empty() ? attempts_text(attempts) : story_text(run, attempts);
  }
  print(text);
  return 0;
}

}  // namespace

flags::Command show_command() {
  const auto args = std::make_shared<ShowArgs>();
  return with_common_flags({.name = "show",
                            .summary = "Show a run's status, and its requested, granted and used resources",
                            .examples = "Example:\n  inspan show train --json",
                            .options = {run_argument(args->run)}},
                           args, show);
}

}  // namespace inspan::cli
