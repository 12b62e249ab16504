// The server's side of one SSH connection, whose channels become sessions on a link to a job.
#pragma once

#include <memory>

#include "base/net/link.h"
#include "base/os/file.h"

namespace inspan::sshd {

// Serves the connection until either side hangs up. The client needs no key, since the link was opened with the user's
// token.
Result<> serve(net::Loop& loop, os::Fd socket, const std::shared_ptr<net::Link>& link);

}  // namespace inspan::sshd
