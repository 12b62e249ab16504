#include "cli/views/story_view.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "base/text/text.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"

namespace inspan::cli {
namespace {

// Returns a text such as "4: a, b, +2". The server lists only the latest jobs, so an early attempt may have no names.
std::string attempt_nodes_text(const api::AttemptView& attempt, const std::vector<api::JobView>& jobs) {
  constexpr std::size_t kNodesNamed = 2;
  std::vector<std::string> names;
  for (const api::JobView& job : jobs) {
    if (job.attempts == attempt.attempt && job.node && names.size() < kNodesNamed) names.push_back(*job.node);
  }
  if (names.empty()) return std::to_string(attempt.nodes);
  if (std::ssize(names) < attempt.nodes) names.push_back(fmt::format("+{}", attempt.nodes - std::ssize(names)));
  return fmt::format("{}: {}", attempt.nodes, joined(names, ", "));
}

Duration length_of(const api::AttemptView& attempt) {
  return attempt.finished_at ? std::max(*attempt.finished_at - *attempt.started_at, Duration()) : attempt.useful_ms;
}

Cell ending_cell(const api::RunView& run, const api::AttemptView& attempt) {
  if (!attempt.finished_at) return status_cell(run.status);
  return attempt.reason ? Cell(*attempt.reason) : status_cell(Status::done);
}

}  // namespace

std::string useful_time_text(const api::RunView& run) {
  if (!run.useful_ms || !run.running_ms || run.attempts.empty() || *run.running_ms == Duration()) return "";
  const double part = static_cast<double>(run.useful_ms->count()) / static_cast<double>(run.running_ms->count());
  return fmt::format("{} of {} running ({}%), in {}", to_text(*run.useful_ms), to_text(*run.running_ms),
                     std::lround(part * 100), counted(run.attempts.back().attempt, "attempt"));
}

std::string story_text(const api::RunView& run, const std::vector<api::JobView>& jobs) {
  Table table({{"ATTEMPT"}, {"NODES"}, {"STARTED", Fit::hideable}, {"TIME"}, {"USEFUL"}, {"OUTCOME", Fit::wrap}});
  for (const api::AttemptView& attempt : run.attempts) {
    const std::optional<Time>& started = attempt.started_at;
    table.add({std::to_string(attempt.attempt), attempt_nodes_text(attempt, jobs),
               started ? local_time(*started) : kUnknown, started ? to_text(length_of(attempt)) : kUnknown,
               started ? to_text(attempt.useful_ms) : kUnknown, ending_cell(run, attempt)});
  }
  std::string text = "\n" + table.render();
  for (const api::AttemptView& attempt : run.attempts) {
    if (attempt.started_with)
      text += paragraph(fmt::format("Attempt {} started with {}.", attempt.attempt, *attempt.started_with));
  }
  const int earlier = run.attempts.front().attempt - 1;
  if (earlier == 0) return text;
  return fmt::format("{}{} came before these; `inspan event --run {}` has them.\n", text, counted(earlier, "attempt"),
                     run.name);
}

std::string last_save_text(const api::JobView& job) {
  std::string text;
  if (job.saved_at) {
    text = fmt::format("  its last save has {}, as of {} ({})\n", size_text(job.saved_bytes), local_time(*job.saved_at),
                       ago(*job.saved_at));
  }
  if (job.save_problem) text += paragraph("  its latest files are not saved: " + *job.save_problem, Colour::yellow);
  return text;
}

}  // namespace inspan::cli
