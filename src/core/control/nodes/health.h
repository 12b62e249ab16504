// Decides whether a node can run jobs. The node's agent reports the faults that it finds. For faults that the agent
// cannot see, the server counts failures to start, and quarantines the node until it passes a trial: a proof that it
// can start a job.
#pragma once

#include <optional>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

// Both handlers must be called before the message's attempts are applied, since a fault explains the failures that come
// with it.
void on_health_hello(State& state, NodeState& node, const std::optional<NodeHealth>& health, Time now);
void on_health_report(State& state, NodeState& node, const Report& report, Time now);

scheduler::Faults faults_of(const Node& node);

// Counts a failure to start that looks like the node's fault, though its agent has found none.
void count_failed_start(State& state, NodeState& node, const std::string& user, Time now);

// Quarantines the node if it has failed often enough. Call this when the failures cannot be the job's fault, as when a
// job that the node failed to start has started on another.
void confirm_failed_start(State& state, NodeState& node, Time now);

// Tests a node thoroughly after gangs have failed on it. The tests cannot find everything, such as a bad network card,
// so a node that can be spared stays in quarantine for an hour even if it passes them.
void quarantine_suspect(State& state, NodeState& node, bool can_be_spared, Time now);

void on_trial_timer(State& state, const std::string& node, Time now);

// `list_health_orders` makes sure that each connected node with a trial, a purge or an inspection gets a message in
// this step, and `add_health_orders` puts them into that message.
void list_health_orders(const State& state, PendingChanges& pending);
void add_health_orders(const PendingChanges& pending, const Node& record, Orders& orders);

// Ends a quarantine. Fails if the node is not drained and has a fault that only a repair can clear.
Result<> on_resume_unhealthy(State& state, const std::string& node, Time now);

// Lets a node that cannot isolate its GPUs take the jobs of ordinary users, or takes that back.
Result<> on_allow_unisolated(State& state, const std::string& node, bool allowed, const std::string& user, Time now);

}  // namespace inspan::control
