// What differs between the kinds of run. Each kind has one class, in the file of its name in this folder, and a task's
// is KindPolicy itself. The code that takes a run through its life asks `policy_of(run)`.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

// The policy of a task, which task.cpp implements. Each other kind overrides what is different for it.
class KindPolicy {
 public:
  virtual ~KindPolicy() = default;

  // Sets up a run that is being admitted.
  virtual void initialize(Origin& /*origin*/, RunState& /*first*/) const {}
  // Takes a pending run on from where it waits for no other run.
  virtual void enqueue(State& state, Run& run, Time now) const;
  // Returns why the run is kept out of the queue, if that is not a retry's backoff.
  virtual std::optional<std::string> why_held(const Run& /*run*/) const { return std::nullopt; }
  // Returns whether the run fails once it has waited for its `retry.duration` and no node could hold it.
  virtual bool may_fail_for_capacity(const State& /*state*/, const Run& /*run*/) const { return true; }

  // Returns whether a supervisor runs the job. If none does, the job gets no ports and no lease, and its attempt's exit
  // code is not the run's.
  virtual bool is_supervised() const { return true; }
  // Returns whether a job on a lost node may be replaced, and whether that could still happen to this run.
  virtual bool agrees_to_replacement(const Run& run) const;
  virtual bool could_be_tried_again(const Run& run) const;

  // Is called when the run goes back to the queue for a cause outside it, such as an eviction.
  virtual void on_requeued(Run& /*run*/) const {}
  // Is called when the last attempt has ended in any other way. Returns how long to wait before the next attempt, or
  // nothing if the run ends with `outcome`. `streak` is set if the run's `retry` covers the failure.
  virtual std::optional<Duration> retry_delay(State& state, Run& run, Outcome& outcome,
                                              const std::optional<RetryStreak>& streak, Time now) const;
  // Returns whether the next attempt avoids the node on which this one failed.
  virtual bool avoids_failed_node(const Run& run) const;

  // Stops or aborts the run at a user's request.
  virtual void stop(State& state, Run& run, DesiredState want, const std::string& user, Time now) const;
  // Is called when anything stops the run's attempts for good.
  virtual void on_stopped(Run& /*run*/) const {}
  // Ends a run that has just been barred, unless it can go on without starting anything. Returns whether it did so.
  virtual bool end_if_unstarted(State& state, Run& run, Time now) const;
  virtual void on_finished(Run& /*run*/) const {}
};

// What arrays, schedules and services have in common, which parent.cpp implements.
class ParentPolicy : public KindPolicy {
 public:
  void initialize(Origin& origin, RunState& first) const override;
  void enqueue(State& state, Run& run, Time now) const override;
  void stop(State& state, Run& run, DesiredState want, const std::string& user, Time now) const override;
  bool end_if_unstarted(State& state, Run& run, Time now) const override;

  // Makes the children that are due, and ends a parent that has no more to make or to wait for.
  virtual void make_children(State& state, Run& parent, Time now) const = 0;
  // Ends a parent that has been stopped, once its children are gone.
  virtual void wind_down(State& state, Run& parent, Time now) const;
  virtual void on_child_placed(State& state, Run& parent, Time now) const;
  // Is called once the child has been counted.
  virtual void on_child_finished(State& state, Run& parent, const Run& child, Time now) const;
  // Returns the child that waits to be placed, or null.
  virtual const Run* unplaced_child(const State& state, const Run& parent) const;
  // Returns a phrase that says how far the parent and its children have come.
  virtual std::string progress_text(const State& state, const Run& parent, Time now) const = 0;
  // Returns whether the parent can go on though it may start no more children.
  virtual bool can_go_on_barred(const State& /*state*/, const Run& /*parent*/) const { return false; }
};

const KindPolicy& policy_of(RunKind kind);
inline const KindPolicy& policy_of(const Run& run) {
  return policy_of(run.kind());
}
const ParentPolicy& parent_policy_of(const Run& parent);

const KindPolicy& dev_environment_policy();
const KindPolicy& pod_policy();
const KindPolicy& replica_policy();
const ParentPolicy& array_policy();
const ParentPolicy& schedule_policy();
const ParentPolicy& service_policy();

// Returns a phrase such as "stopped by ann".
std::string stop_reason(DesiredState want, const std::string& user);
// Returns whether every job of the run has started.
bool has_started(const Run& run);

}  // namespace inspan::control
