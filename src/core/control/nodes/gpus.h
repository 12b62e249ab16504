// Handles GPUs that are faulty, drained, being reset, or partly held by processes that inspan did not start.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Tells the scheduler which GPUs, and how much of them, the node's record now makes unavailable.
void withhold_gpus(State& state, const NodeState& node, Time now);

// Applies the reported conditions of a node's GPUs. Call this before applying the attempts of the same message, which
// may have ended because of a fault.
void on_conditions(State& state, NodeState& node, const std::vector<GpuCondition>& reported,
                   const std::vector<AttemptReport>& attempts, Time now);

// Does the same as the other `withhold_gpus`, for a copy of the scheduler.
void withhold_gpus(scheduler::Scheduler& scheduler, const Node& node, Time now);

// Returns a message if a GPU of the run's live jobs has an outage that is not routine.
std::optional<std::string> gpu_outage_of(const State& state, const Run& run);

Result<> check_not_resetting(const NodeState& node);

// Applies the agent's latest report on a reset. An agent that has restarted reports none.
void on_reset_progress(State& state, NodeState& node, const std::optional<ResetProgress>& progress, Time now);

}  // namespace inspan::control
