#include "core/control/runs/child_runs.h"

#include <algorithm>

#include "base/text/cron.h"
#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/runs/backlog.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

int index_of(const Run& parent, int ordinal) {
  return ordinal + (parent.spec().array ? parent.spec().array->first : 1);
}

Submission child_submission(const Run& parent, int ordinal) {
  Submission element = *parent.submission;
  element.name = child_name(parent, ordinal);
  element.idempotency_key.clear();
  element.spec.array.reset();
  element.spec.schedule.clear();
  element.spec.after.clear();
  element.origin.parent = parent.id();
  element.origin.element = index_of(parent, ordinal);
  return element;
}

// Returns the ordinal of the next child to make. `made` also counts the children that were adopted ahead of it.
int next_ordinal(const Run& parent) {
  return parent.state.elements->made - static_cast<int>(parent.state.adopted_turns.size());
}

void count_as_made(State& state, Run& parent) {
  ++parent.state.elements->made;
  std::vector<int>& ahead = parent.state.adopted_turns;
  auto reached = ahead.begin();
  for (int ordinal = next_ordinal(parent); reached != ahead.end() && *reached == ordinal; ++ordinal) ++reached;
  ahead.erase(ahead.begin(), reached);
  state.changed(parent);
}

void create_child(State& state, Run& parent, Time now) {
  Submission element = child_submission(parent, next_ordinal(parent));
  count_as_made(state, parent);
  admit(state, std::move(element), {}, now);
}

std::string counts_text(const ChildCounts& elements) {
  std::vector<std::string> parts{fmt::format("{} done", elements.done)};
  if (elements.failed > 0) parts.push_back(fmt::format("{} failed", elements.failed));
  if (elements.terminated > 0) parts.push_back(fmt::format("{} terminated", elements.terminated));
  return joined(parts, ", ");
}

void advance_array(State& state, Run& parent, Time now) {
  const Array& array = *parent.spec().array;
  const ChildCounts& elements = *parent.state.elements;
  if (elements.made < array.size()) {
    if (elements.live() < array.limit.value_or(array.size()) && unplaced_child(state, parent) == nullptr &&
        !lacks_memory_for_child(state, parent))
      create_child(state, parent, now);
  } else if (elements.live() == 0) {
    const bool all_done = elements.done == array.size();
    if (all_done) parent.state.exit_code = 0;
    finish(state, parent, all_done ? Status::done : Status::failed, all_done ? "" : counts_text(elements), now);
  }
}

void advance_schedule(State& state, Run& parent, Time now) {
  if (parent.state.queued_at <= now) {
    // However many firings were missed while the server was down, the schedule runs once.
    if (parent.state.elements->live() == 0) {
      create_child(state, parent, now);
    } else {
      state.log(parent, "run.skipped", "its last run has not ended", now);
    }
    state.run_timers.erase({parent.state.queued_at, parent.id()});
    parent.state.queued_at = next_firing(parent.spec().schedule, now).value_or(now + std::chrono::years(100));
    state.changed(parent);
  }
  state.run_timers.emplace(parent.state.queued_at, parent.id());
}

}  // namespace

const Run* unplaced_child(const State& state, const Run& parent) {
  if (parent.state.serving) return waiting_replica(state, parent);
  const auto latest = state.by_name.find({parent.submission->project, child_name(parent, next_ordinal(parent) - 1)});
  const Run* element = latest == state.by_name.end() ? nullptr : &state.runs.at(latest->second);
  return element != nullptr && element->jobs.empty() ? element : nullptr;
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

std::string children_text(const State& state, const Run& parent, Time now) {
  if (!parent.state.waits_for.empty()) return why_pending(state, parent, now);
  if (parent.state.serving) return service_text(state, parent, now);
  const ChildCounts& elements = *parent.state.elements;
  const Run* waiting = unplaced_child(state, parent);
  std::string text =
      fmt::format("{} running, {}", elements.live() - (waiting == nullptr ? 0 : 1), counts_text(elements));
  if (parent.state.verdict) return parent.state.verdict->reason + "; " + text;
  if (parent.spec().array) {
    text += fmt::format(" of {}", parent.spec().array->size());
    if (elements.made < parent.spec().array->size() && lacks_memory_for_child(state, parent))
      text += "; no more start yet, since they would pass the limit on what runs take of the server's memory";
  } else {
    const Duration wait =
        std::max<Duration>(Duration(), std::chrono::ceil<std::chrono::seconds>(parent.state.queued_at - now));
    text = fmt::format("next in {}{}", to_text(wait), elements.made > 0 ? "; " + text : "");
  }
  return waiting == nullptr
             ? text
             : fmt::format("{}; {}: {}", text, waiting->submission->name, why_pending(state, *waiting, now));
}

void advance_parent(State& state, Run& parent, Time now) {
  if (is_final(parent.state.status)) return;
  if (const std::optional<Outcome> stopped = parent.state.verdict) {
    if (parent.state.serving) retire_stopped_drains(state, parent, now);
    if (parent.state.elements->live() == 0)
      finish(state, parent, stopped->status,
             stopped->reason + (parent.state.serving ? "" : "; " + counts_text(*parent.state.elements)), now);
  } else if (parent.state.serving) {
    reconcile_replicas(state, parent, now);
  } else if (parent.spec().array) {
    advance_array(state, parent, now);
  } else {
    advance_schedule(state, parent, now);
  }
}

void on_child_placed(State& state, const Run& element, Time now) {
  if (element.state.replica) return;
  Run& parent = state.runs.at(*element.submission->origin.parent);
  if (parent.state.status == Status::pending) {
    parent.state.status = Status::running;
    state.changed(parent);
  }
  advance_parent(state, parent, now);
}

void on_child_finished(State& state, const Run& element, Time now) {
  Run& parent = state.runs.at(*element.submission->origin.parent);
  ChildCounts& elements = *parent.state.elements;
  const Status status = element.state.status;
  ++(status == Status::done ? elements.done : status == Status::failed ? elements.failed : elements.terminated);
  if (element.state.replica) return on_replica_finished(state, parent, element, now);
  // The first exit code that is not 0 becomes the array's.
  if (!parent.state.exit_code && element.state.exit_code != 0) parent.state.exit_code = element.state.exit_code;
  // A child that was never placed fails the array, since the rest would each wait as long for the same node.
  if (parent.spec().array && !parent.state.verdict && status == Status::failed && element.jobs.empty()) {
    parent.state.verdict = Outcome{.status = Status::failed, .reason = element.state.reason};
  }
  if (!parent.spec().array && parent.state.status == Status::running) parent.state.status = Status::pending;
  state.changed(parent);
  advance_parent(state, parent, now);
}

}  // namespace inspan::control
