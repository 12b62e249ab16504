// The backend that runs a site's own program to create, list and delete machines. docs/operators/backends.md describes
// the program's interface.
#pragma once

#include "server/cloud/backends/backend_type.h"

namespace inspan::backends {

BackendType command_type();

}  // namespace inspan::backends
