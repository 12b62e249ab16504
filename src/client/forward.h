// Forwards local ports to a job's.
#pragma once

#include <memory>
#include <vector>

#include "client/client.h"

namespace inspan::cli {

// Listens on loopback, and says where, until the result is dropped. It works through retries and restarts of the
// server. A port that is taken is an error.
//
// A local port that the run's jobs want themselves is taken only while they run, and only if they run elsewhere.
Result<std::shared_ptr<void>> forward_ports(const api::RunView& run, int job, const std::vector<Port>& ports);

// Forwards the ports of the first job of a run that has just been submitted. A failure is only reported, since it is no
// reason to leave the run.
std::shared_ptr<void> forward_own_ports(const api::RunView& run);

}  // namespace inspan::cli
