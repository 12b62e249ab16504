// Relays a session's bytes in both directions without parsing them, with backpressure from each receiver to its sender.
// When either side ends, the other gets the remaining bytes and then ends too. A splice keeps itself alive until then,
// so the caller holds nothing.
#pragma once

#include "base/net/link.h"
#include "base/os/file.h"

namespace inspan::session {

void splice(const net::ChannelPtr& one, const net::ChannelPtr& other);
void splice(net::Loop& loop, const net::ChannelPtr& channel, os::Fd socket);

// Ends a session that has not begun, and tells its caller the reason.
void refuse(net::Channel& channel, std::string_view reason);

}  // namespace inspan::session
