// The backend that runs a site's own program to create, list and delete machines. docs/operators/backends.md describes
// the program's interface.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

std::unique_ptr<Backend> make_command(const config::BackendSettings& settings, Context context);

}  // namespace inspan::backends
