#include "core/control/runs/losses.h"

#include <utility>

#include "core/control/journal.h"

namespace inspan::control {

bool note_loss(Attempt& attempt, const Loss& loss) {
  std::string& cause = loss.kind == Loss::Kind::outputs_deleted ? attempt.outputs_loss : attempt.log_loss;
  return std::exchange(cause, loss.cause) != loss.cause;
}

std::optional<bool> on_loss(State& state, const Loss& loss) {
  const AttemptKey& key = loss.key;
  if (const auto live = state.runs.find(key.run); live != state.runs.end()) {
    Run& run = live->second;
    if (key.job < std::ssize(run.jobs) && run.jobs[key.job].key == key) {
      const bool is_new = note_loss(run.jobs[key.job], loss);
      if (is_new) mark_changed(state, run, run.jobs[key.job]);
      return is_new;
    }
  }
  // The attempt may have been replaced earlier in this very step.
  const auto replaced = journal_of(state).attempts.find(key);
  return replaced == journal_of(state).attempts.end() ? std::nullopt : std::optional(note_loss(replaced->second, loss));
}

}  // namespace inspan::control
