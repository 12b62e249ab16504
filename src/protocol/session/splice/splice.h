// Passes a session's bytes on unread, in both directions, holding each sender to the pace of its receiver. When either
// side ends, the other gets what is left for it and ends too. A splice looks after itself.
#pragma once

#include "base/net/link.h"
#include "base/os/file.h"

namespace inspan::session {

void splice(const net::ChannelPtr& one, const net::ChannelPtr& other);
void splice(net::Loop& loop, const net::ChannelPtr& channel, os::Fd socket);

// Ends a session that has not begun, and tells its caller why.
void refuse(net::Channel& channel, std::string_view reason);

}  // namespace inspan::session
