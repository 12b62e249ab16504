// A circuit breaker that suspends renting that keeps failing. Only an administrator closes it again.
//
// A new machine is on probation until it has worked. A machine that fails before then is a waste. Machines that were
// under way together count as one try, and a few failed tries in a row suspend the fleet. Where a job may be to blame,
// they suspend the fleet only for that job's run or user, so that one broken job cannot stop a fleet for everyone.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// Makes this run the one to blame if the machine never works.
void suspect_run(State& state, InstanceState& instance, const Run& run, std::string what);

// Notes the failure of a machine that was paid for. Each machine counts once, and only while it is on probation.
void count_waste(State& state, InstanceState& instance, const BackendFailure& cause, Time now);

// Handles a node that has no defect, and ends its probation once it has stayed healthy for long enough.
void on_healthy_node(State& state, InstanceState& instance, const NodeState& node, Time now);

// Ends the probation of the attempt's machine, or notes a suspicion, by how the attempt ended. Called for every attempt
// that ends, on any node.
void update_probation(State& state, const Run& run, const Attempt& ended);

// Returns whether the run has gone on wasting machines, such as those of the fleet's minimum, after renting for the run
// itself was suspended.
bool keeps_wasting(const FleetRecord& fleet, const Run& run);

std::vector<autoscaler::Suspension> suspensions_of(const State& state, const FleetRecord& fleet);

// Closes the circuit breaker, and also ends the pauses of refused offers. Succeeds even if nothing was suspended.
Result<> on_resume_fleet(State& state, const std::string& name, const std::string& user, Time now);

}  // namespace inspan::control
