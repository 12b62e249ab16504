// Converts rented machines, their fleets and their catalogs to the API's types.
#pragma once

#include "core/control/state.h"
#include "protocol/api/cluster.h"

namespace inspan::server {

// Both functions show a backend's own error messages only to an administrator.
void add_renting(const control::State& state, bool for_admin, Time now, api::ClusterState& view);
api::CatalogView shown_catalog(api::CatalogView catalog, bool for_admin);

// Adds to `plan` the machines that the autoscaler would rent for one run, which was in the queue that it planned for.
void add_rents(const autoscaler::Plan& machines, RunId run, api::Plan& plan);

}  // namespace inspan::server
