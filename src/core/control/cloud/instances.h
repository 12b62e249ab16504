// The life cycle of one rented machine. Its record exists from before it is requested until its backend confirms that
// it is gone.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Returns the traits of the machine's backend, or null if the settings no longer have that backend, which then cannot
// be called.
const BackendTraits* traits_of(const State& state, const Instance& instance);

// Returns a run whose job has started on the node and has not ended, or null.
const Run* run_started_on(const State& state, const NodeState& node);

void restore_instance(State& state, Instance record, Time now);
InstanceState& request_instance(State& state, FleetRecord& fleet, const autoscaler::Launch& launch, Time now);

// Makes the backend calls that are due, and gives up on a machine that has not joined in time.
void advance_instance(State& state, InstanceState& instance, Time now);

// Has the machine deleted, and removes its node from the cluster, which ends the node's attempts as interrupted. With
// `keeps_node`, the node stays until the machine is gone.
void release_instance(State& state, InstanceState& instance, const std::string& reason, Time now);

// Marks the machine as joined, and returns the hardware that its agent found as the scheduler is to see it.
Hardware on_joined(State& state, InstanceState& instance, const Hardware& found, Time now);

void on_created(State& state, InstanceState& instance, const BackendAnswer& answer, Time now);
void on_attached(State& state, InstanceState& instance, const BackendAnswer& answer, Time now);
void on_removed(State& state, InstanceState& instance, const BackendCall& call, const BackendAnswer& answer, Time now);

// Records why a machine did not come up, and pauses requests for the offer `paused` for a while.
void note_failure(State& state, const Instance& instance, const std::optional<Offer>& paused,
                  const BackendFailure& cause, Time now);

// Records the backend's own message, in an event that only administrators see and that no webhook announces.
void log_detail(State& state, const std::string& subject, const BackendFailure& cause, Time now);

void forget_instance(State& state, const std::string& id, const std::string& how, Time now);
void log_instance(State& state, const Instance& instance, std::string kind, std::string message, Time now);

}  // namespace inspan::control
