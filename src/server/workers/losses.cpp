#include "server/workers/losses.h"

#include <utility>

#include "server/store/history.h"
#include "server/store/runs.h"

namespace inspan::server {

Result<bool> mark_loss(Step& step, const Loss& loss) {
  if (const std::optional<bool> is_new = control::on_loss(step.state, loss)) return *is_new;
  INSPAN_TRY(stored, store::find_attempt(step.db, loss.key));
  if (!stored || !control::note_loss(*stored, loss)) return false;
  return store::rewrite(step.db, *stored).map([] { return true; });
}

Result<> announce_loss(Step& step, const Loss& loss) {
  INSPAN_TRY(is_new, mark_loss(step, loss));
  if (!is_new) return {};
  INSPAN_TRY(run, store::load_run(step.db, loss.key.run));
  const std::string attempt =
      fmt::format("attempt {}{}", loss.key.number, run.spec().is_gang() ? fmt::format(" of job {}", loss.key.job) : "");
  const auto announce = [&](const char* kind, const std::string& what) {
    control::on_audit_event(step.state,
                            control::event_about(run, kind, fmt::format("{}: {}", what, loss.cause), step.now));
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
