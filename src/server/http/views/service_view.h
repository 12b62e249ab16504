// What the API shows of services and dev environments, in addition to what it shows of any run.
#pragma once

#include "core/control/control.h"
#include "protocol/api/runs.h"
#include "server/proxy/proxy.h"

namespace inspan::server {

// Adds the run's type, and the details of a service or a dev environment that the store has.
void add_type(const Run& run, api::RunView& view);

// Adds the service's replicas and the state of its rollout. Call it on the engine's thread.
void add_replicas(const proxy::Proxy& proxy, const control::State& state, const Run& service, api::ServiceView& view);

}  // namespace inspan::server
