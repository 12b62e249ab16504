// The control core's events and questions that are about rented machines. See control.h for how a step goes.
#pragma once

#include <optional>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

Result<FleetRecord*> fleet_named(State& state, const std::string& name);
void log_fleet(State& state, const std::string& name, std::string kind, const std::string& what,
               const std::string& user, Time now);

void on_catalog(State& state, const std::string& backend, std::shared_ptr<const Catalog> catalog,
                std::optional<std::string> trouble, Time now);

// For every errand, once.
void on_answer(State& state, const Errand& errand, const Answer& answer, Time now);

// Fails if no offer suits the fleet, or if it has nodes that are not rented.
Result<> check_fleet(const State& state, const CloudFleet& fleet);
Result<> on_fleet(State& state, const CloudFleet& fleet, const std::string& user, Time now);

// Its machines go as they become idle.
Result<> on_delete_fleet(State& state, const std::string& name, const std::string& user, Time now);

Result<> check_volume(const State& state, const std::string& project, const VolumeSpec& spec);
Result<> on_volume(State& state, const std::string& project, const VolumeSpec& spec, const std::string& user, Time now);
Result<> on_delete_volume(State& state, const std::string& key, const std::string& user, Time now);

// Whether some fleet could hold the run, given time. The error says why not, and is empty where there is no such fleet.
Result<> could_rent(const State& state, const scheduler::Request& request);

// Whether a fleet may grow for it.
bool may_rent(const State& state, const scheduler::Request& request);

// The run as the scheduler is told of it: with what a rented machine is worth to it.
scheduler::Request with_worth(const State& state, scheduler::Request request);

// What the autoscaler plans from.
autoscaler::Situation situation_of(const State& state, Time now);

// What a waiting run's machine is doing, or why none is coming.
std::optional<std::string> renting_news(const State& state, RunId run);

// How far a machine that is not a node has come.
std::string progress_of(const RentalState& rental, bool for_admin);

}  // namespace inspan::control
