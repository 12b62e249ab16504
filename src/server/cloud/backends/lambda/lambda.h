// The backend for Lambda's GPU cloud.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

std::unique_ptr<Backend> make_lambda(const config::BackendSettings& settings, Context context);

}  // namespace inspan::backends
