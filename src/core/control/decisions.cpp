#include "core/control/decisions.h"

#include <utility>

#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

void reseat(State& state, Run& run, int job, std::optional<Seat> seat) {
  if (run.state.claim) {
    run.state.claim->placements.at(job).seat = std::move(seat);
    state.changed(run);
  } else if (job < std::ssize(run.jobs) && run.jobs[job].live()) {
    run.jobs[job].seat = std::move(seat);
    state.changed(run, run.jobs[job]);
  }
}

}  // namespace

void carry_out(State& state, scheduler::Decision decision, Time now) {
  using Kind = scheduler::Decision::Kind;
  Run& run = state.runs.at(decision.run);
  switch (decision.kind) {
    case Kind::start:
      return assign(state, run, std::move(decision.placements), now);
    case Kind::claim:
      run.state.claim = {now, std::move(decision.placements)};
      return state.changed(run);
    case Kind::unclaim:
      run.state.claim.reset();
      return state.changed(run);
    case Kind::evict:
      return evict(state, run, state.runs.at(decision.other), now);
    case Kind::reseat:
      return reseat(state, run, decision.job, std::move(decision.seat));
  }
}

}  // namespace inspan::control
