// Rented machines in the API's terms.
#pragma once

#include "core/control/state.h"
#include "protocol/api/cluster.h"

namespace inspan::server {

// Only an administrator is given a backend's own words.
void add_renting(const control::State& state, bool for_admin, Time now, api::ClusterState& view);
api::CatalogView shown_catalog(api::CatalogView catalog, bool for_admin);

// What a plan for the machines means for one run, which the situation has in its queue.
void add_rents(const autoscaler::Plan& machines, RunId run, api::Plan& plan);

}  // namespace inspan::server
