// The backend that rents pods of an existing Kubernetes cluster as machines. Each pod serves one attempt.
#pragma once

#include "server/cloud/backends/backend_type.h"

namespace inspan::backends {

BackendType kubernetes_type();

}  // namespace inspan::backends
