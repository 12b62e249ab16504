// A run's way into the queue and out of the live state: its submission, what it waits for, and its end.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// The second runs of the pairs that begin with `first`.
std::vector<RunId> paired_with(const std::set<std::pair<RunId, RunId>>& pairs, RunId first);

void restore_run(State& state, Run restored, Time now);
Run& admit(State& state, Submission submission, std::vector<Prerequisite> waits_for, Time now);

// Puts a pending run in the queue, now or once it is due. One that waits for other runs is put there when they end.
void enqueue(State& state, Run& run, Time now);

// Takes it out of the queue and cancels its timers. Safe to repeat.
void dequeue(State& state, Run& run, Time now);

void on_run_timer(State& state, RunId id, Time now);
void finish(State& state, Run& run, Status status, std::string reason, Time now);

// Tells the parents and dependents of the runs that have finished, which may finish more.
void pass_on_endings(State& state, Time now);

// Fills in what the spec leaves to its project. Fails if no job of it could ever start.
Result<> complete_spec(const State& state, Submission& submission);

void forget_run(State& state, RunId id);

}  // namespace inspan::control
