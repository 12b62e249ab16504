// The backend for Amazon EC2, with EBS volumes.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

std::unique_ptr<Backend> make_aws(const config::BackendSettings& settings, Context context);

}  // namespace inspan::backends
