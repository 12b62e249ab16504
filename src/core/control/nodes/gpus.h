// GPUs that are faulty, drained, or partly held by processes that inspan did not start.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Tells the scheduler what the node's record now says.
void withhold_gpus(State& state, const NodeState& node, Time now);

// Before the attempts of the same message, which may have ended because of a fault.
void on_conditions(State& state, NodeState& node, const std::vector<GpuCondition>& reported,
                   const std::vector<AttemptReport>& attempts, Time now);

// The same for a copy of the scheduler.
void withhold_gpus(scheduler::Scheduler& scheduler, const Node& node, Time now);

// Why one of the GPUs that the run's live jobs have is set aside, if one is.
std::optional<std::string> trouble_under(const State& state, const Run& run);

Result<> check_not_resetting(const NodeState& node);

// Takes the latest that the node's agent knows of a reset, which after its restart is nothing.
void on_reset_progress(State& state, NodeState& node, const std::optional<ResetProgress>& progress, Time now);

}  // namespace inspan::control
