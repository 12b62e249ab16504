// Who is calling on a listener of the loopback address.
#pragma once

#include "base/net/stream.h"

namespace inspan::net {

// For a stream that a Listener has accepted. See base/os/socket_owner.h.
bool is_from_another_account(Stream& stream);

}  // namespace inspan::net
