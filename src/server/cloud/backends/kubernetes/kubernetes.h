// Pods of an existing cluster as machines, each for one attempt.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

Result<std::unique_ptr<Backend>> make_kubernetes(const config::BackendSettings& settings, const Context& context);

}  // namespace inspan::backends
