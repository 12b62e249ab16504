// A parent run has no attempts. It counts its children, passes a stop on to them, and ends when they have.

#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/runs.h"

namespace inspan::control {

void ParentPolicy::initialize(Origin& /*origin*/, RunState& first) const {
  first.elements.emplace();
}

void ParentPolicy::enqueue(State& state, Run& run, Time now) const {
  advance_parent(state, run, now);
}

void ParentPolicy::stop(State& state, Run& run, DesiredState want, const std::string& user, Time now) const {
  dequeue(state, run, now);
  run.state.status = Status::terminating;
  run.state.verdict = Outcome{.status = Status::terminated, .reason = stop_reason(want, user)};
  mark_changed(state, run);
  for (const RunId child : paired_with(state.elements, run.id())) on_stop(state, child, want, user, now);
  advance_parent(state, run, now);
}

bool ParentPolicy::end_if_unstarted(State& state, Run& run, Time now) const {
  if (run.state.verdict || can_go_on_barred(state, run)) return false;
  dequeue(state, run, now);
  run.state.status = Status::terminating;
  run.state.verdict = Outcome{.status = Status::terminated, .reason = run.state.barred};
  advance_parent(state, run, now);
  return true;
}

void ParentPolicy::wind_down(State& state, Run& parent, Time now) const {
  if (parent.state.elements->live() > 0) return;
  const Outcome& stopped = *parent.state.verdict;
  finish(state, parent, stopped.status, stopped.reason + "; " + counts_text(*parent.state.elements), now);
}

void ParentPolicy::on_child_placed(State& state, Run& parent, Time now) const {
  if (parent.state.status == Status::pending) {
    parent.state.status = Status::running;
    mark_changed(state, parent);
  }
  advance_parent(state, parent, now);
}

void ParentPolicy::on_child_finished(State& state, Run& parent, const Run& child, Time now) const {
  // The first exit code that is not 0 becomes the parent's.
  if (!parent.state.exit_code && child.state.exit_code != 0) parent.state.exit_code = child.state.exit_code;
  mark_changed(state, parent);
  advance_parent(state, parent, now);
}

const Run* ParentPolicy::unplaced_child(const State& state, const Run& parent) const {
  const auto latest = state.by_name.find({parent.submission->project, child_name(parent, next_ordinal(parent) - 1)});
  const Run* child = latest == state.by_name.end() ? nullptr : &state.runs.at(latest->second);
  return child != nullptr && child->jobs.empty() ? child : nullptr;
}

}  // namespace inspan::control
