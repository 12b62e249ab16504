// This machine's addresses and ports.
#pragma once

#include <string>
#include <vector>

namespace inspan::os {

// Of its interfaces that are up, but for loopback and link-local ones: IPv4 first, and the default route's before
// others.
std::vector<std::string> own_addresses();

// TCP ports that something listens on, in order.
std::vector<int> listening_ports();

}  // namespace inspan::os
