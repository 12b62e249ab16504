#include "core/control/decisions.h"

#include <utility>

#include "core/control/journal.h"
#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

void rebind(State& state, Run& run, int job, std::optional<CellBinding> seat) {
  if (run.state.claim) {
    run.state.claim->placements.at(job).seat = std::move(seat);
    mark_changed(state, run);
  } else if (job < std::ssize(run.jobs) && run.jobs[job].live()) {
    run.jobs[job].seat = std::move(seat);
    mark_changed(state, run, run.jobs[job]);
  }
}

}  // namespace

void apply_decision(State& state, scheduler::Decision decision, Time now) {
  using Kind = scheduler::Decision::Kind;
  Run& run = state.runs.at(decision.run);
  switch (decision.kind) {
    case Kind::start:
      return assign(state, run, std::move(decision.placements), now);
    case Kind::nominate:
      run.state.claim = {now, std::move(decision.placements)};
      return mark_changed(state, run);
    case Kind::cancel_nomination:
      run.state.claim.reset();
      return mark_changed(state, run);
    case Kind::evict:
      return evict(state, run, state.runs.at(decision.preemptor), now);
    case Kind::rebind:
      return rebind(state, run, decision.job, std::move(decision.binding));
  }
}

}  // namespace inspan::control
