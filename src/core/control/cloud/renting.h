// The control core's events and queries about rented machines. core/control/control.h describes how a step goes.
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

// Handles the result of a backend call. Must be called exactly once for every call.
void on_backend_answer(State& state, const BackendCall& call, const BackendAnswer& answer, Time now);

// Fails if no offer suits the fleet, or if it has nodes that are not rented.
Result<> check_fleet(const State& state, const CloudFleet& fleet);
Result<> on_fleet(State& state, const CloudFleet& fleet, const std::string& user, Time now);

// Deletes the fleet. Its machines are given back as they become idle.
Result<> on_delete_fleet(State& state, const std::string& name, const std::string& user, Time now);

Result<> check_volume(const State& state, const std::string& project, const VolumeSpec& spec);
Result<> on_volume(State& state, const std::string& project, const VolumeSpec& spec, const std::string& user, Time now);
Result<> on_delete_volume(State& state, const std::string& key, const std::string& user, Time now);

// Succeeds if some fleet could hold the run, given time. The error says why not, and its message is empty if no fleet
// applies.
Result<> could_rent(const State& state, const scheduler::Request& request);

// Returns whether a fleet may grow for the run.
bool may_rent(const State& state, const scheduler::Request& request);

// Returns the request with its `worth` filled in: what a rented machine is worth to the run for an hour.
scheduler::Request with_worth(const State& state, scheduler::Request request);

// Returns the input of the autoscaler's plan.
autoscaler::PlanInput plan_input_of(const State& state, Time now);

// Returns what the machine that a run waits for is doing, or why none is coming.
std::optional<std::string> provisioning_status(const State& state, RunId run);

// Returns a phrase on how far a machine that is not a node has come.
std::string progress_of(const InstanceState& instance, bool for_admin);

}  // namespace inspan::control
