// A site's own program as a backend. docs/operators/backends.md has what it is asked.
#pragma once

#include <memory>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

std::unique_ptr<Backend> make_command(const config::BackendSettings& settings, Context context);

}  // namespace inspan::backends
