// This machine's network addresses and listening ports.
#pragma once

#include <string>
#include <vector>

namespace inspan::os {

// Returns the addresses of the interfaces that are up, except loopback and link-local ones. IPv4 addresses come first,
// and within each family those of the default route's interface.
std::vector<std::string> own_addresses();

// Returns the TCP ports that some process listens on, in ascending order.
std::vector<int> listening_ports();

}  // namespace inspan::os
