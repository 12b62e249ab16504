// Tells which account is at the other end of a TCP connection within this machine.
#pragma once

namespace inspan::os {

// Returns whether the peer of this IPv4 socket belongs neither to this process's account nor to root, or is an orphaned
// socket, whose owner is hidden. Returns false if the kernel does not know the peer's socket, as for a caller on
// Windows under WSL2.
bool is_peer_another_account(int socket);

}  // namespace inspan::os
