// The lives of a run's attempts, from their placement until the run ends or goes back to the queue.
#pragma once

#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// Books the grants of those that are live, or else the run's claim.
void restore_attempts(State& state, const Run& run, Time now);

// Makes the next attempt of every job. The placements are already booked.
void assign(State& state, Run& run, std::vector<Placement> placements, Time now);

// Takes in what the node says of a live attempt.
void on_progress(State& state, Attempt& attempt, const Progress& progress, Time now);

// Ends a live attempt that its node cannot speak for.
void write_off(State& state, Attempt& attempt, EndKind kind, std::string detail, Time now);

// Signals the run's jobs, kills what is left of them after the grace period, and then puts it back in the queue.
void evict(State& state, Run& run, const Run& other, Time now);
void end_grace(State& state, Run& run, Time now);

// Stops the run's jobs, which can save their work. It is tried again if its `retry` covers the setback.
void interrupt(State& state, Run& run, const std::string& reason, Setback setback, Time now);

// Brings a placed run down for good.
void stop_attempts(State& state, Run& run, Want want, const std::string& reason, Time now);

// Kills the attempt and stops the rest of its run, which is then tried again.
void on_gpu_fault(State& state, Attempt& attempt, const std::string& reason, Time now);

}  // namespace inspan::control
