// Messages that carry open descriptors over a Unix socket (SCM_RIGHTS).
#pragma once

#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::session {

struct Packet {
  std::string message;
  std::vector<os::Fd> descriptors;
};

// Sends a message with up to two descriptors. `flags` are those of sendmsg.
Result<> send_packet(const os::Fd& socket, std::string text, const std::vector<int>& descriptors, int flags);

// Receives one message. Fails as `unavailable` once the other end has closed the socket.
Result<Packet> receive_packet(const os::Fd& socket);

}  // namespace inspan::session
