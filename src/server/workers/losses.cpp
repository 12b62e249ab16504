#include "server/workers/losses.h"

#include <utility>

#include "server/store/history.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

// Notes the loss in the attempt, and returns whether that changed it.
bool note(Attempt& attempt, const Loss& loss) {
  std::string& cause = loss.kind == Loss::Kind::outputs_deleted ? attempt.outputs_loss : attempt.log_loss;
  return std::exchange(cause, loss.cause) != loss.cause;
}

}  // namespace

Result<bool> mark_loss(Step& step, const Loss& loss) {
  const AttemptKey& key = loss.key;
  control::State& state = step.state;
  if (const auto live = state.runs.find(key.run); live != state.runs.end()) {
    Run& run = live->second;
    if (key.job < std::ssize(run.jobs) && run.jobs[key.job].key == key) {
      const bool is_new = note(run.jobs[key.job], loss);
      if (is_new) state.changed(run, run.jobs[key.job]);
      return is_new;
    }
  }
  // The attempt may have been replaced earlier in this very step.
  if (const auto pending = state.pending.attempts.find(key); pending != state.pending.attempts.end())
    return note(pending->second, loss);
  INSPAN_TRY(stored, store::find_attempt(step.db, key));
  if (!stored || !note(*stored, loss)) return false;
  return store::rewrite(step.db, *stored).map([] { return true; });
}

Result<> announce_loss(Step& step, const Loss& loss) {
  INSPAN_TRY(is_new, mark_loss(step, loss));
  if (!is_new) return {};
  INSPAN_TRY(run, store::load_run(step.db, loss.key.run));
  const std::string attempt =
      fmt::format("attempt {}{}", loss.key.number, run.spec().nodes > 1 ? fmt::format(" of job {}", loss.key.job) : "");
  const auto announce = [&](const char* kind, const std::string& what) {
    step.state.log(run, kind, fmt::format("{}: {}", what, loss.cause), step.now);
  };
  switch (loss.kind) {
    case Loss::Kind::log_cut:
      announce("log.cut", fmt::format("a part of the log of {} is missing", attempt));
      break;
    case Loss::Kind::log_deleted:
      announce("log.deleted", fmt::format("the log of {} was deleted", attempt));
      break;
    case Loss::Kind::outputs_deleted:
      announce("outputs.deleted", fmt::format("the outputs of {} were deleted", attempt));
      break;
  }
  return {};
}

}  // namespace inspan::server
