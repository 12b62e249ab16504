#include "core/control/runs/child_runs.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

int index_of(const Run& parent, int ordinal) {
  return ordinal + (parent.spec().array ? parent.spec().array->first : 1);
}

Submission child_submission(const Run& parent, int ordinal) {
  Submission child = *parent.submission;
  child.name = child_name(parent, ordinal);
  child.idempotency_key.clear();
  child.spec.array.reset();
  child.spec.schedule.clear();
  child.spec.after.clear();
  child.origin.parent = parent.id();
  child.origin.element = index_of(parent, ordinal);
  return child;
}

void count_as_made(State& state, Run& parent) {
  ++parent.state.elements->made;
  std::vector<int>& ahead = parent.state.adopted_turns;
  auto reached = ahead.begin();
  for (int ordinal = next_ordinal(parent); reached != ahead.end() && *reached == ordinal; ++ordinal) ++reached;
  ahead.erase(ahead.begin(), reached);
  mark_changed(state, parent);
}

}  // namespace

int next_ordinal(const Run& parent) {
  return parent.state.elements->made - static_cast<int>(parent.state.adopted_turns.size());
}

void create_child(State& state, Run& parent, Time now) {
  Submission child = child_submission(parent, next_ordinal(parent));
  count_as_made(state, parent);
  admit(state, std::move(child), {}, now);
}

std::string counts_text(const ChildCounts& elements) {
  std::vector<std::string> parts{fmt::format("{} done", elements.done)};
  if (elements.failed > 0) parts.push_back(fmt::format("{} failed", elements.failed));
  if (elements.terminated > 0) parts.push_back(fmt::format("{} terminated", elements.terminated));
  return joined(parts, ", ");
}

const Run* unplaced_child(const State& state, const Run& parent) {
  return parent_policy_of(parent).unplaced_child(state, parent);
}

std::optional<Submission> adopt_child(State& state, Run& parent, int index) {
  const std::optional<Array>& array = parent.spec().array;
  if (!array || parent.state.verdict || is_final(parent.state.status) || index < array->first) return std::nullopt;
  const int ordinal = index - array->first;
  std::vector<int>& ahead = parent.state.adopted_turns;
  if (ordinal < next_ordinal(parent) || ordinal >= array->size() || std::ranges::binary_search(ahead, ordinal))
    return std::nullopt;
  ahead.insert(std::ranges::lower_bound(ahead, ordinal), ordinal);
  count_as_made(state, parent);
  return child_submission(parent, ordinal);
}

std::string child_name(const Run& parent, int ordinal) {
  return fmt::format("{}.{}", parent.submission->name, index_of(parent, ordinal));
}

std::string running_text(const State& state, const Run& parent) {
  const ChildCounts& counts = *parent.state.elements;
  return fmt::format("{} running, {}", counts.live() - (unplaced_child(state, parent) == nullptr ? 0 : 1),
                     counts_text(counts));
}

std::string with_child_status(const State& state, const Run& parent, std::string progress, Time now) {
  if (parent.state.verdict) return parent.state.verdict->reason + "; " + running_text(state, parent);
  const Run* waiting = unplaced_child(state, parent);
  if (waiting == nullptr) return progress;
  return fmt::format("{}; {}: {}", progress, waiting->submission->name, why_pending(state, *waiting, now));
}

std::string children_text(const State& state, const Run& parent, Time now) {
  if (!parent.state.waits_for.empty()) return why_pending(state, parent, now);
  return parent_policy_of(parent).progress_text(state, parent, now);
}

void advance_parent(State& state, Run& parent, Time now) {
  if (is_final(parent.state.status)) return;
  const ParentPolicy& policy = parent_policy_of(parent);
  parent.state.verdict ? policy.wind_down(state, parent, now) : policy.make_children(state, parent, now);
}

void on_child_placed(State& state, const Run& child, Time now) {
  Run& parent = state.runs.at(*child.submission->origin.parent);
  parent_policy_of(parent).on_child_placed(state, parent, now);
}

void on_child_finished(State& state, const Run& child, Time now) {
  Run& parent = state.runs.at(*child.submission->origin.parent);
  ChildCounts& counts = *parent.state.elements;
  const Status status = child.state.status;
  ++(status == Status::done ? counts.done : status == Status::failed ? counts.failed : counts.terminated);
  parent_policy_of(parent).on_child_finished(state, parent, child, now);
}

}  // namespace inspan::control
