// The backend for Lambda's GPU cloud.
#pragma once

#include "server/cloud/backends/backend_type.h"

namespace inspan::backends {

BackendType lambda_type();

}  // namespace inspan::backends
