// The backend that rents pods of an existing Kubernetes cluster as machines. Each pod serves one attempt.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

Result<std::unique_ptr<Backend>> make_kubernetes(const config::BackendSettings& settings, const Context& context);

}  // namespace inspan::backends
