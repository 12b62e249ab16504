// The life cycle of a run's attempts, from their placement until the run ends or goes back to the queue.
//
// States of a run that has jobs (`RunState::status`):
//   - pending: the run waits for its dependencies, for a retry backoff, in the queue, or on a nomination.
//   - provisioning: `assign` has made an attempt for every job, and not all have started.
//   - running: every attempt has started.
//   - terminating: the run has an outcome (`RunState::verdict`), and its live attempts have been told to stop.
//   - done, failed, terminated: final.
// When its last attempt ends, a run becomes final, or pending again if it is retried. The core never sets `pulling` or
// `unknown`, which are only shown to users.
//
// States of an attempt:
//   - held: the grant is reserved, but the startup order keeps the node from being told.
//   - starting: the node has been ordered to run the attempt.
//   - started: the node has reported `started_at`.
//   - delivering: the processes have exited, and the log or the outputs are on their way. See delivery.h.
//   - ended: the attempt has an `ending`. In every other state it is live.
//
// Invariants:
//   - Gang: all jobs of a run are assigned in one step, and their attempts have the same number.
//   - One try at a time: a run gets new attempts only when none of its earlier attempts is live.
//   - Monotonic orders: an attempt's desired state (`want`) never goes back.
//   - First cause: an outcome gives way only to an earlier or outside cause, to the success of a master that decides
//     the run, or to a stop. See outcome.h.
//   - Stops are final: `stop_attempts` clears the retry cause, so a stopped run is not tried again.
//   - One release: an attempt's grant goes back to the scheduler once, when it starts delivering or when it ends.
#pragma once

#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// Tells the scheduler of a restored run's nomination, or else of the grants of its live attempts.
void restore_attempts(State& state, const Run& run, Time now);

// Makes the next attempt of every job. The scheduler must already have reserved the placements.
void assign(State& state, Run& run, std::vector<Placement> placements, Time now);

// Applies a node's report on a live attempt.
void on_progress(State& state, Attempt& attempt, const Progress& progress, Time now);

// Ends a live attempt without a report from its node.
void write_off(State& state, Attempt& attempt, ExitKind kind, std::string detail, Time now);

// Preempts the run for `other`. Signals the run's jobs, kills what is left of them after the grace period, and then
// puts the run back in the queue.
void evict(State& state, Run& run, const Run& other, Time now);
// Kills what is left of an evicted run.
void end_grace_period(State& state, Run& run, Time now);

// Stops the run's jobs gracefully, so that they can save their work. The run is tried again if the retry cause needs no
// `retry`, or its `retry` covers the cause.
void interrupt(State& state, Run& run, const std::string& reason, RetryCause setback, Time now);

// Stops a placed run for good.
void stop_attempts(State& state, Run& run, DesiredState want, const std::string& reason, Time now);

// Kills the attempt and stops the rest of its run, which is then tried again.
void on_gpu_fault(State& state, Attempt& attempt, const std::string& reason, Time now);

}  // namespace inspan::control
