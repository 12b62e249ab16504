// Suspends renting that keeps failing. This is a circuit breaker that only an administrator closes.
//
// A new machine is on probation until it has worked. One that fails before then is a waste. Machines that were under
// way together are one try, and some tries in a row suspend the fleet. Where a job may be to blame, they suspend it
// only for that job's run or user, so that one broken job cannot stop a fleet for everyone.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// If the machine never works, that is put down to this run.
void suspect_run(State& state, RentalState& rental, const Run& run, std::string what);

// Notes the failure of a machine that was paid for. Each machine counts once, and only while it is on probation.
void count_waste(State& state, RentalState& rental, const Cause& cause, Time now);

// For a node that has no defect. It ends the probation of one that has stayed so for long enough.
void on_sound_node(State& state, RentalState& rental, const NodeState& node, Time now);

// For every attempt that ends, on any node.
void judge_rental_by(State& state, const Run& run, const Attempt& ended);

// Whether the run has gone on wasting machines, such as those of the fleet's minimum, after its own renting stopped.
bool keeps_wasting(const FleetRecord& fleet, const Run& run);

std::vector<autoscaler::Suspension> suspensions_of(const State& state, const FleetRecord& fleet);

// Also ends the pauses of refused offers. It is no error if nothing was suspended.
Result<> on_resume_fleet(State& state, const std::string& name, const std::string& user, Time now);

}  // namespace inspan::control
