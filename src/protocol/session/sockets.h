// The plain sockets that sessions arrive on. All are non-blocking, and addresses must be numeric, since there may be no
// resolver.
#pragma once

#include <cerrno>
#include <string>

#include "base/os/file.h"

namespace inspan::session {

// Returns whether the result of a read or a write means that the call should be tried again (EAGAIN or EINTR).
inline bool would_block(ssize_t count) {
  return count < 0 && (errno == EAGAIN || errno == EINTR);
}

// These functions use Unix sockets, whose folders' paths may be of any length.
Result<os::Fd> listen_unix(const std::string& path);
Result<os::Fd> connect_to(const std::string& path);

// Listens on a TCP port. If this machine does not have the address itself, as behind NAT, it listens on every
// interface.
Result<os::Fd> listen_tcp(const std::string& address, int port);

// Connects to a TCP port. A failure that a retry might cure is `unavailable`, and its message is only the cause.
Result<os::Fd> connect_to(const std::string& address, int port, Duration timeout);

// Starts to connect. The socket becomes writable once the connection has succeeded or failed.
Result<os::Fd> begin_connecting(const std::string& address, int port);

// Returns the two ends of one Unix connection.
Result<std::pair<os::Fd, os::Fd>> socket_pair();

// Accepts a connection. The result is not open if no connection is pending.
os::Fd accept_from(const os::Fd& listener);

// Returns whether the socket became ready for the poll events within the timeout.
bool ready_within(const os::Fd& socket, short events, Duration timeout);

}  // namespace inspan::session
