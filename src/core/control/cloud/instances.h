// One rented machine's life: on record before it is requested, and until its backend confirms it gone.
#pragma once

#include <optional>
#include <string>

#include "core/control/state.h"

namespace inspan::control {

// Null for a backend that the settings no longer have, which cannot be called.
const Traits* traits_of(const State& state, const Rental& rental);

// One whose job has started there and has not ended, if there is any.
const Run* run_started_on(const State& state, const NodeState& node);

void restore_rental(State& state, Rental record, Time now);
RentalState& request_machine(State& state, FleetRecord& fleet, const autoscaler::Launch& launch, Time now);

// Makes the calls that are due, and gives up on a machine that has not joined in time.
void tend_rental(State& state, RentalState& rental, Time now);

// Takes its node out of the cluster, whose attempts end as interrupted, and has the machine deleted. With
// `keeps_node`, the node stays until the machine is gone.
void give_back(State& state, RentalState& rental, const std::string& reason, Time now);

// What its agent found, as the scheduler is to see it.
Hardware on_joined(State& state, RentalState& rental, const Hardware& found, Time now);

void on_created(State& state, RentalState& rental, const Answer& answer, Time now);
void on_attached(State& state, RentalState& rental, const Answer& answer, Time now);
void on_removed(State& state, RentalState& rental, const Errand& errand, const Answer& answer, Time now);

// Records why a machine did not come, and keeps from asking for `paused` for a while.
void note_failure(State& state, const Rental& rental, const std::optional<Offer>& paused, const Cause& cause, Time now);

// Records the backend's own words, in an event that only administrators see and that no webhook announces.
void log_detail(State& state, const std::string& subject, const Cause& cause, Time now);

void forget_rental(State& state, const std::string& id, const std::string& how, Time now);
void log_rental(State& state, const Rental& rental, std::string kind, std::string message, Time now);

}  // namespace inspan::control
