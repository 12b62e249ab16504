// The plain sockets that sessions arrive on. None blocks, and addresses are numeric, since there may be no resolver.
#pragma once

#include <cerrno>
#include <string>

#include "base/os/file.h"

namespace inspan::session {

// For what a read or a write has just given.
inline bool must_wait(ssize_t count) {
  return count < 0 && (errno == EAGAIN || errno == EINTR);
}

// Unix sockets, whose paths may be of any length.
Result<os::Fd> listen_at(const std::string& path);
Result<os::Fd> connect_to(const std::string& path);

// On every interface if this machine does not have the address itself, as behind NAT.
Result<os::Fd> listen_on(const std::string& address, int port);

// A failure that trying again can mend is `unavailable`, and its message is only the cause.
Result<os::Fd> connect_to(const std::string& address, int port, Duration timeout);

// The socket becomes writable once it is connected, or has failed to.
Result<os::Fd> begin_connecting(const std::string& address, int port);

// Two ends of one connection.
Result<std::pair<os::Fd, os::Fd>> socket_pair();

// Empty when nobody waits.
os::Fd accept_from(const os::Fd& listener);

// Whether it became ready for the poll events in time.
bool ready_within(const os::Fd& socket, short events, Duration timeout);

}  // namespace inspan::session
