// The control core: events go in, and changes and effects come out. The core has no clock, I/O or threads.
//
// A step is any number of event handlers (the `on_` functions, here and in runs/, nodes/, services/ and cloud/) and
// then `finish_step`. The caller commits the step's changes, and only then sends its orders, makes its backend calls
// and answers whoever asked. If the commit fails, the caller throws the state away and restores it from the store.
//
// States of the cluster:
//   - Active: `finish_step` fires timers, schedules runs and reviews fleets.
//   - Paused: after a restore from a backup, `finish_step` does none of that until `on_resume`. See restoring.h.
//   - Stopping: the server has announced its stop, and leases last over its restart. See nodes/leases.h.
// state.h has the states of a node, and runs/attempts.h those of a run and an attempt.
//
// Invariants:
//   - Determinism: the result of a step depends only on the state, the events and the times that are passed in.
//   - Commit first: handlers only queue effects, and `finish_step` returns them with the changes that they rest on.
//   - Idempotent effects: an order states a desired state. After a break, the next hello finds what was lost.
//   - One link: a node has at most one current link, and a report on any other link is ignored and breaks that link.
//   - No gaps: orders and reports are numbered on each link, and a gap in the reports breaks the link.
//   - Live runs only: a run that finishes leaves the state at the end of that step.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/cloud/renting.h"
#include "core/control/runs/submission.h"
#include "core/control/state.h"
#include "core/model/changes.h"
#include "core/scheduler/explain/explain.h"

namespace inspan::control {

// Builds the live state from what the store has. Every node starts out disconnected.
State restore(StoredState stored, const Settings& settings, Time now);

// Applies project policies. The change takes effect at once, and stops no run. Fails if the hardware cannot honour the
// guarantees.
Result<> on_projects(State& state, const std::vector<ProjectPolicy>& projects, const std::string& user, Time now);

// Drops the policy of a project that is being removed. Fails if the project has a live run.
Result<> on_remove_project(State& state, const std::string& project, Time now);

// Stops or aborts a run, as `want` is stop or kill. Does nothing to a run that is over.
void on_stop(State& state, RunId id, DesiredState want, const std::string& user, Time now);

// The node that a link belongs to, as the server has authenticated it.
struct Peer {
  std::string node;
  std::string fleet;
  LinkId link;
};

// Makes the link its node's current one, and reconciles the node's attempts with the server's. `never_stored` has the
// runs that the hello names and that the store lacks altogether, as after a restore.
void on_hello(State& state, const Peer& peer, const Hello& hello, Time now, const std::set<RunId>& never_stored = {});
void on_report(State& state, const Peer& peer, const Report& report, Time now);

// Must be called for every link that closes, including those that the core asked to hang up on.
void on_link_lost(State& state, const Peer& peer, Time now);

Result<> on_drain(State& state, const std::string& node, bool draining, const std::string& user, Time now);

// Sets the hourly price of one of the operator's own machines. The price applies to its running jobs too, from now on.
Result<> on_price(State& state, const std::string& node, std::optional<Microdollars> price, const std::string& user,
                  Time now);

// Drains one GPU, whose jobs run on, or returns to service a GPU that was set aside for any reason.
Result<> on_drain_gpu(State& state, const std::string& node, int index, bool draining, const std::string& user,
                      Time now);

// Has the node's agent let go of the GPU driver for at least `pause`, and reset the GPU with that index if one is
// given. `NodeState::reset` then tracks the progress.
Result<ResetProgress> on_reset(State& state, const std::string& node, std::optional<int> index, Duration pause,
                               const std::string& user, Time now);

// Removes a node that has no jobs or, with `force`, is silent. A rented machine is given back.
Result<> on_remove_node(State& state, const std::string& node, bool force, const std::string& user, Time now);

// Hangs up on a link whose token has been revoked.
void on_link_revoked(State& state, LinkId link);

// Adds to the audit log something that happened outside the core, such as a change of users or a session in a job.
void on_audit_event(State& state, Event event);
Event event_about(const Run& run, std::string kind, std::string message, Time now,
                  std::optional<std::string> actor = {});

// The orders to send on one link.
struct Dispatch {
  LinkId link;
  Orders orders;
};

// What one step produced: the changes to commit, and the effects to carry out once they are committed.
struct StepResult {
  Changes changes;
  std::vector<Dispatch> dispatches;
  std::vector<LinkId> hang_ups;  // The links to break, so that both sides compare their full sets of attempts again.
  std::vector<BackendCall> backend_calls;  // The caller must answer each call through `on_backend_answer`.
  Signals signals;
};

// Fires the timers that are due, starts what fits, and ends the step.
StepResult finish_step(State& state, Time now);

// Returns when `finish_step` next has something to do without an event.
std::optional<Time> next_timer(const State& state);

// Returns what a pending run waits for before it joins the queue, if anything.
std::optional<std::string> why_not_queued(const State& state, const Run& run, Time now);

// Returns why a pending run has not started, in a phrase for the members of its project.
std::string why_pending(const State& state, const Run& run, Time now);

// Returns why a run that is in the queue has not started, without the reason why it went back to the queue.
std::string first_blocker(const State& state, RunId run, Time now, const scheduler::Namer& name);

// Returns a function that names runs for the members of `project`. They see only the project of another project's run.
scheduler::Namer namer_for_project(std::string project);

}  // namespace inspan::control
