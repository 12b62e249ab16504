// Forwards local ports to a job's.
#pragma once

#include <memory>
#include <vector>

#include "cli/client.h"

namespace inspan::cli {

// Listens on loopback, and says where, until the result is dropped. It works while the client's loop runs, which is
// during any of its calls, and through retries and restarts of the server. A port that is taken is an error.
Result<std::shared_ptr<void>> forward_ports(const api::RunView& run, int job, const std::vector<Port>& ports);

}  // namespace inspan::cli
