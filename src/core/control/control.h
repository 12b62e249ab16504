// The control core: events go in, changes and effects come out. It has no clock, I/O or threads.
//
// A step is any number of the calls below and then `settle`. The caller commits the changes, and only then sends the
// orders and answers whoever asked. If the commit fails, it throws the state away and restores it from the store.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/cloud/renting.h"
#include "core/control/state.h"
#include "core/model/changes.h"
#include "core/scheduler/explain/explain.h"

namespace inspan::control {

State restore(Snapshot snapshot, const Settings& settings, Time now);

// Gives the submission its id, its time and, if its spec has none, a name. One that repeats the idempotency key of a
// live run gives that run. `waits_for` names runs that have not ended.
Result<RunId> on_submit(State& state, Submission submission, Time now, std::vector<Prerequisite> waits_for = {});

// Fills in what the spec leaves to its project. Fails if `on_submit` would refuse it.
Result<> complete_submission(const State& state, Submission& submission);

// Takes effect at once, and stops no run. Fails if the hardware cannot honour the guarantees.
Result<> on_projects(State& state, const std::vector<ProjectTerms>& projects, const std::string& user, Time now);

// `want` is stop or kill. Does nothing to a run that is over.
void on_stop(State& state, RunId id, Want want, const std::string& user, Time now);

// Who a link belongs to, as the server has authenticated it.
struct Peer {
  std::string node;
  std::string fleet;
  LinkId link = 0;
};

// `never_stored` has the runs that the hello names and that the store lacks altogether, as after a restore.
void on_hello(State& state, const Peer& peer, const Hello& hello, Time now, const std::set<RunId>& never_stored = {});
void on_report(State& state, const Peer& peer, const Report& report, Time now);

// For every link that closes, those that the core asked to hang up on included.
void on_link_lost(State& state, const Peer& peer, Time now);

Result<> on_drain(State& state, const std::string& node, bool draining, const std::string& user, Time now);

// What an hour of one of the group's own machines costs, from now on for its running jobs too.
Result<> on_price(State& state, const std::string& node, std::optional<Microdollars> price, const std::string& user,
                  Time now);

// Sets one GPU aside, where its jobs run on, or returns one that was set aside for any reason.
Result<> on_drain_gpu(State& state, const std::string& node, int index, bool draining, const std::string& user,
                      Time now);

// Has the node's agent let go of the GPU driver for at least `pause`, and reset the GPU with that index if one is
// given. `NodeState::reset` then follows it.
Result<ResetProgress> on_reset(State& state, const std::string& node, std::optional<int> index, Duration pause,
                               const std::string& user, Time now);

// Only one that has no jobs or, with `force`, is silent. A rented machine is given back.
Result<> on_remove_node(State& state, const std::string& node, bool force, const std::string& user, Time now);

struct Dispatch {
  LinkId link = 0;
  Orders orders;
};

struct Outcome {
  Changes changes;
  std::vector<Dispatch> dispatches;
  std::vector<LinkId> hang_ups;  // links to break, so that both sides compare their full sets again
  std::vector<Errand> errands;   // each is answered through `on_answer`
};

// Fires the timers that are due, starts what fits, and ends the step.
Outcome settle(State& state, Time now);

// When `settle` next has something to do without an event.
std::optional<Time> next_timer(const State& state);

// What a pending run waits for before it joins the queue, if anything.
std::optional<std::string> why_not_queued(const State& state, const Run& run, Time now);

// Why a pending run has not started, in a phrase for the members of its project.
std::string why_pending(const State& state, const Run& run, Time now);

// The same for a run that is in the queue, less why it went back there.
std::string first_blocker(const State& state, RunId run, Time now, const scheduler::Namer& name);

// Another project's run is known only by its project.
scheduler::Namer names_within(std::string project);

}  // namespace inspan::control
