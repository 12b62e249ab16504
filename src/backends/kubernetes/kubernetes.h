// Pods of an existing cluster as machines, each for one attempt.
#pragma once

#include <memory>

#include "backends/backend.h"
#include "config/server_settings.h"

namespace inspan::backends {

Result<std::unique_ptr<Backend>> make_kubernetes(const config::BackendSettings& settings, const Context& context);

}  // namespace inspan::backends
