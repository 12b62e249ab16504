// Joins a session's channel from the server to the door of the attempt's supervisor.
#pragma once

#include "agent/jobs/supervisors.h"
#include "base/net/link.h"

namespace inspan::agent {

// For a channel whose name begins with api::kSessionChannel. It looks after itself from here.
void join_session(net::Loop& loop, const Supervisors& supervisors, const net::ChannelPtr& channel);

}  // namespace inspan::agent
