// Tells which account is at the other end of a TCP connection within this machine.
#pragma once

namespace inspan::os {

// Whether the other end of this IPv4 socket is neither this process's account's nor root's, or has been abandoned,
// which hides whose it was. It is false where the kernel does not know that end, as for a caller on Windows under WSL2.
bool is_peer_a_stranger(int socket);

}  // namespace inspan::os
