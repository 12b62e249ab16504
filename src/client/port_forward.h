// Forwards local ports to a job's ports, as `kubectl port-forward` does.
#pragma once

#include <memory>
#include <vector>

#include "client/client.h"

namespace inspan::client {

// Listens on loopback, prints the addresses, and forwards until the result is destroyed. Forwarding goes on through
// retries and restarts of the server. A local port that is in use is an error.
//
// A local port on which the run's own jobs will listen is taken only while they run, and only if they run on another
// machine.
Result<std::shared_ptr<void>> forward_ports(const api::RunView& run, int job, const std::vector<Port>& ports);

// Forwards the declared ports of the first job of a run that has just been submitted. A failure is only reported, since
// it is no reason to abandon the run.
std::shared_ptr<void> forward_own_ports(const api::RunView& run);

}  // namespace inspan::client
