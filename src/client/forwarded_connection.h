// Relays one TCP connection to a forwarded port.
#pragma once

#include <functional>
#include <string>

#include "base/net/link.h"

namespace inspan::client {

// Relays the connection over a session's channel, each direction until its own end. It returns at once, and the relay
// keeps itself alive until it is finished.
void relay_connection(net::StreamPtr local, net::ChannelPtr channel,
                      std::function<void(const std::string&)> on_failure);

}  // namespace inspan::client
