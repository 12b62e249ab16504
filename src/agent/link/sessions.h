// Connects a session's channel from the server to the session socket of the attempt's supervisor.
#pragma once

#include "agent/jobs/supervisors.h"
#include "base/net/link.h"

namespace inspan::agent {

// Splices the channel to the supervisor, or refuses it. The channel's name must begin with api::kSessionChannel. The
// connection then needs nothing more from the caller.
void connect_session(net::Loop& loop, const Supervisors& supervisors, const net::ChannelPtr& channel);

}  // namespace inspan::agent
