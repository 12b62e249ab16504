// Converts the nodes and the queue to the API's types.
#pragma once

#include <functional>

#include "core/control/state.h"
#include "core/scheduler/explain/explain.h"
#include "protocol/api/cluster.h"
#include "server/http/call.h"

namespace inspan::server {

// Returns whether the caller may know the names of a project's runs. Everyone may see that those runs hold or want
// hardware.
using Visible = std::function<bool(const std::string& project)>;

Result<Visible> visible_to(const Call& call, StoreReaders& store);
scheduler::Namer names_for(Visible visible);

// Returns the reasons why the hardware does not cover the project's guarantees just now.
std::vector<std::string> shortfall_of(const control::State& state, const std::string& project);

api::ClusterState view_of(const control::State& state, const Visible& visible, Time now);
api::ClusterState summary_of(const control::State& state, const Visible& visible, Time now);  // Leaves out the nodes.

}  // namespace inspan::server
