// Whether a node can run jobs. Its agent reports the faults that it finds. For those that it cannot see, the server
// counts failures to start, and quarantines the node until it passes a trial.
#pragma once

#include <optional>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// Both are called before the message's attempts are read, since a fault explains the failures that come with it.
void on_health_hello(State& state, NodeState& node, const std::optional<NodeHealth>& health, Time now);
void on_health_report(State& state, NodeState& node, const Report& report, Time now);

scheduler::Faults faults_of(const Node& node);

// Counts a failure to start that looks like the node's fault, though its agent has found none.
void count_failed_start(State& state, NodeState& node, const std::string& user, Time now);

// A job that the node failed to start has started on another, so the fault was not the job's.
void confirm_failed_start(State& state, NodeState& node, Time now);

void on_trial_timer(State& state, const std::string& node, Time now);

// These two put the step's trials and purges into its orders.
void list_health_orders(const State& state, Pending& pending);
void add_health_orders(const Pending& pending, const std::string& node, Orders& orders);

// Ends a quarantine. Fails if the node is not drained and has a fault that only mending it can clear.
Result<> on_resume_unhealthy(State& state, const std::string& node, Time now);

// Lets a node that cannot isolate its GPUs take the jobs of ordinary users, or takes that back.
Result<> on_allow_unisolated(State& state, const std::string& node, bool allowed, const std::string& user, Time now);

}  // namespace inspan::control
