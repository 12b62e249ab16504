// What the API shows of services and dev environments, beside what it shows of any run.
#pragma once

#include "protocol/api/runs.h"
#include "server/server.h"

namespace inspan::server {

// From the store alone.
void add_type(const Run& run, api::RunView& view);

// On the engine's thread.
void add_replicas(const Server& server, const control::State& state, const Run& service, api::ServiceView& view);

}  // namespace inspan::server
