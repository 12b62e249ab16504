// This machine's network addresses and listening ports.
#pragma once

#include <string>
#include <vector>

namespace inspan::os {

// Returns the addresses of the interfaces that are up, except loopback and link-local ones. IPv4 addresses come first,
// and within each family those of the default route's interface. Two kinds come last: the address of a container
// engine's bridge, which every machine has, and an IPv6 address that will soon be gone.
std::vector<std::string> own_addresses();

// Returns the TCP ports that some process listens on, in ascending order.
std::vector<int> listening_ports();

}  // namespace inspan::os
