#include "core/control/runs/terminal_runs.h"

#include "core/control/runs/attempts.h"
#include "core/control/runs/outcome.h"

namespace inspan::control {

void use_placeholder_command(RunSpec& spec) {
  spec.commands.clear();
  spec.argv = {"sleep", "2147483647"};
}

void on_terminal_exit(State& state, RunId id, int exit_code, Time now) {
  const auto found = state.runs.find(id);
  if (found == state.runs.end() || is_final(found->second.state.status)) return;
  Run& run = found->second;
  const bool was_running = !run.jobs.empty() && run.jobs.front().live() && run.jobs.front().progress.started_at;
  if (!was_running) return;
  if (!run.state.verdict) {
    run.state.verdict = Outcome{.status = exit_code == 0 ? Status::done : Status::failed,
                                .reason = exit_code == 0 ? "" : fmt::format("exited with code {}", exit_code),
                                .exit_code = exit_code};
  }
  stop_attempts(state, run, DesiredState::kill, std::string(run.state.verdict->reason), now);
}

void apply_terminal_exit(Run& run, const Attempt& attempt, ExitStatus& ending) {
  std::optional<Outcome>& verdict = run.state.verdict;
  if (!verdict || !verdict->exit_code || attempt.key.job != 0) return;
  if (ending.kind == ExitKind::stopped) {
    ending.kind = ExitKind::exited;
    ending.exit_code = verdict->exit_code;
    return;
  }
  // The node was already ending the job, as at its max_duration, so the command may only have obeyed a signal.
  verdict = outcome_of(run.spec(), {.progress = {.ending = ending}}).value_or(*verdict);
  verdict->setback.reset();
}

}  // namespace inspan::control
