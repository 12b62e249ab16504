// Checkers of arrays, schedules and `after`: which runs are made, and when they may start.
#include <algorithm>

#include "base/text/cron.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

ChildCounts count_elements(const Store& store, const Run& parent) {
  ChildCounts count;
  for (const RunId id : store.elements.at(parent.id())) {
    const Status status = store.runs.at(id).state.status;
    ++count.made;
    count.done += status == Status::done ? 1 : 0;
    count.failed += status == Status::failed ? 1 : 0;
    count.terminated += status == Status::terminated ? 1 : 0;
  }
  return count;
}

template <class Test>
bool any_element(const Store& store, const Run& parent, Test test) {
  return std::ranges::any_of(store.elements.at(parent.id()), [&](RunId id) { return test(store.runs.at(id)); });
}

bool has_begun(const Store& store, const Run& run) {
  return makes_elements(run) ? !store.elements.at(run.id()).empty() : !run.jobs.empty();
}

// Whether it should be making elements.
bool is_active(const World& world, const Run& parent) {
  return !is_final(parent.state.status) && !world.store.waits_for_others(parent) &&
         !world.history.stops_asked.contains(parent.id());
}

void a_dependent_starts_only_once_its_turn_has_come(const World& world, const Run& run) {
  const bool ruled_out = world.store.ruled_out_by_others(run);
  INSPAN_PROMISE(!has_begun(world.store, run) || (!ruled_out && !world.store.waits_for_others(run)),
                 "run {} began before the runs in its `after` had ended as it needs", run.id());
  INSPAN_PROMISE(!ruled_out || is_final(run.state.status), "run {} waits for a success that cannot come", run.id());
}

void a_run_fails_unstarted_only_with_cause(const World& world, const Run& run) {
  if (run.state.status != Status::failed || has_begun(world.store, run)) return;
  const std::optional<Retry>& retry = run.spec().retry;
  const bool gave_up = retry && retry->on_no_capacity && !world.store.waits_for_others(run) &&
                       (world.now >= run.submission->at + retry->duration || run.id() < world.history.first_since_jump);
  INSPAN_PROMISE(gave_up || world.store.ruled_out_by_others(run), "run {} failed unstarted for no cause", run.id());
}

void each_element_is_made_once_and_counted(const World& world, const Run& run) {
  if (!makes_elements(run)) return;
  int index = run.spec().array ? run.spec().array->first : 1;
  for (const RunId id : world.store.elements.at(run.id())) {
    const int made = world.store.runs.at(id).submission->origin.element;
    INSPAN_PROMISE(made == index, "run {} made element {} when {} was due", run.id(), made, index);
    ++index;
  }
  const ChildCounts count = count_elements(world.store, run);
  INSPAN_PROMISE(run.state.elements == count, "run {} miscounts its elements", run.id());
  INSPAN_PROMISE(!is_final(run.state.status) || count.live() == 0, "run {} ended before its elements", run.id());
}

void a_stop_reaches_the_elements(const World& world, const Run& run) {
  if (!makes_elements(run) || !world.history.stops_confirmed.contains(run.id())) return;
  const auto goes_on = [](const Run& element) {
    const bool drains = element.state.status == Status::running && element.state.replica &&
                        element.state.replica->fate == ReplicaPhase::drains;
    return element.state.status < Status::terminating && !drains;
  };
  INSPAN_PROMISE(!any_element(world.store, run, goes_on), "an element of run {} goes on after its stop", run.id());
}

void an_array_runs_all_of_its_range_within_its_limit(const World& world, const Run& run) {
  if (!run.spec().array) return;
  const Array& array = *run.spec().array;
  const ChildCounts count = count_elements(world.store, run);
  const int limit = array.limit.value_or(array.size());
  INSPAN_PROMISE(count.made <= array.size(), "array {} runs past its range", run.id());
  INSPAN_PROMISE(count.live() <= limit, "array {} has {} elements at once, past its limit of {}", run.id(),
                 count.live(), limit);
  INSPAN_PROMISE(run.state.status != Status::done || count.done == array.size(),
                 "array {} is done without all its elements", run.id());
  if (world.history.stops_asked.contains(run.id()) || world.store.ruled_out_by_others(run)) return;

  const auto found_no_node = [](const Run& element) {
    return element.state.status == Status::failed && element.jobs.empty();
  };
  const bool has_more = count.made < array.size() && !any_element(world.store, run, found_no_node);
  if (is_final(run.state.status)) {
    INSPAN_PROMISE(!has_more && (run.state.status == Status::done || count.done < array.size()),
                   "array {} ended as {} for no cause", run.id(), name_of(run.state.status));
  } else if (is_active(world, run)) {
    const auto is_queued = [](const Run& element) {
      return element.state.status == Status::pending && element.jobs.empty();
    };
    INSPAN_PROMISE(has_more ? count.live() == limit || any_element(world.store, run, is_queued) : count.live() > 0,
                   "array {} has stalled", run.id());
  }
}

void a_schedule_runs_once_at_each_firing(const World& world, const Run& run) {
  const std::vector<std::string>& cron = run.spec().schedule;
  if (cron.empty()) return;
  const std::vector<RunId>& made = world.store.elements.at(run.id());
  const auto from_last = [&](std::size_t back) -> const Run& {
    return back < made.size() ? world.store.runs.at(made[made.size() - 1 - back]) : run;
  };
  INSPAN_PROMISE(count_elements(world.store, run).live() <= 1, "schedule {} overlaps itself", run.id());
  const bool has_seen_jump = run.id() < world.history.first_since_jump;
  INSPAN_PROMISE(
      made.empty() || has_seen_jump || next_firing(cron, from_last(1).submission->at) <= from_last(0).submission->at,
      "schedule {} ran between two firings", run.id());
  if (!is_active(world, run) || (!made.empty() && !is_final(from_last(0).state.status))) return;
  if (world.store.restored_from || world.clock_has_jumped) return;

  Time idle_since = made.empty() ? run.submission->at : *from_last(0).state.finished_at;
  if (has_seen_jump) idle_since = world.history.last_committed.at(run.id());
  for (const Dependency& other : run.spec().after) {
    idle_since = std::max(idle_since, world.history.last_committed.at(id_of(other)));
  }
  const Time due = *next_firing(cron, idle_since);
  INSPAN_PROMISE(world.now < due, "schedule {} missed a firing", run.id());
  INSPAN_PROMISE(control::next_timer(world.server->state).value_or(Time::max()) <= due, "nothing will wake schedule {}",
                 run.id());
}

}  // namespace

void check_sequences(const World& world) {
  std::set<RunId> runs = world.store.live;
  for (const RunId id : world.store.just_changed) {
    runs.insert({id, world.store.runs.at(id).submission->origin.parent.value_or(id)});
  }
  for (const RunId id : runs) {
    for (const auto check : {a_dependent_starts_only_once_its_turn_has_come, a_run_fails_unstarted_only_with_cause,
                             each_element_is_made_once_and_counted, a_stop_reaches_the_elements,
                             an_array_runs_all_of_its_range_within_its_limit, a_schedule_runs_once_at_each_firing}) {
      check(world, world.store.runs.at(id));
    }
  }
}

}  // namespace inspan::simulation
