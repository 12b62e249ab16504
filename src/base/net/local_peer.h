// Identifies the account that is calling on a loopback listener.
#pragma once

#include "base/net/stream.h"

namespace inspan::net {

// Returns whether the peer of a stream belongs to another account, as base/os/socket_owner.h defines it. The stream
// must come straight from a Listener.
bool is_from_another_account(Stream& stream);

}  // namespace inspan::net
