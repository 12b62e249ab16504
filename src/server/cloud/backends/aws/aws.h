// The backend for Amazon EC2, with EBS volumes.
#pragma once

#include "server/cloud/backends/backend_type.h"

namespace inspan::backends {

BackendType aws_type();

}  // namespace inspan::backends
