#include "core/control/runs/barring.h"

#include <utility>

#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/runs/outcome.h"

namespace inspan::control {

bool bar_run(State& state, Run& run, const std::string& reason, Time now) {
  if (is_final(run.state.status) || run.state.barred == reason) return false;
  run.state.barred = reason;
  mark_changed(state, run);
  return policy_of(run).end_if_unstarted(state, run, now);
}

void unbar_run(State& state, Run& run) {
  if (is_final(run.state.status) || std::exchange(run.state.barred, "").empty()) return;
  mark_changed(state, run);
  if (run.state.serving) journal_of(state).services.insert(run.id());
}

void forbid_retry_if_barred(const Run& run, Outcome& verdict) {
  if (run.state.barred.empty() || !verdict.setback) return;
  if (is_blameless(verdict) || run.spec().retry || policy_of(run).agrees_to_replacement(run))
    verdict.reason += "; not tried again: " + run.state.barred;
  verdict.setback.reset();
}

}  // namespace inspan::control
