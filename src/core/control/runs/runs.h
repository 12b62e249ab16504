// A run's way into the queue and out of the live state: its submission, its dependencies and its end.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// Returns the second run of each pair that begins with `first`.
std::vector<RunId> paired_with(const std::set<std::pair<RunId, RunId>>& pairs, RunId first);

void restore_run(State& state, Run restored, Time now);
// Makes a run of a submission that has been checked, gives it its id, and enqueues it.
Run& admit(State& state, Submission submission, std::vector<Prerequisite> waits_for, Time now);

// Puts a pending run in the queue, now or once it is due. A run that waits for other runs is put there when they end.
void enqueue(State& state, Run& run, Time now);

// Puts a run with jobs in the queue, or sets a timer for when it is due.
void join_queue_when_due(State& state, Run& run, Time now);

// Takes the run out of the queue and cancels its timers. The call is idempotent.
void dequeue(State& state, Run& run, Time now);

void on_run_timer(State& state, RunId id, Time now);
// Gives a run that has no live attempts its final status.
void finish(State& state, Run& run, Status status, std::string reason, Time now);

// Tells the parents and dependents of the runs that have finished, which may finish more.
void propagate_finished_runs(State& state, Time now);

// Removes a finished run from the live state.
void forget_run(State& state, RunId id);

}  // namespace inspan::control
