#include "protocol/session/recording.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <boost/algorithm/string/replace.hpp>

#include "protocol/session/packets.h"
#include "protocol/session/sockets.h"

namespace inspan::session {
namespace {

// This byte marks the message with the descriptors. No frame begins with it.
constexpr char kHandover = '\0';

}  // namespace

Result<os::Pipe> make_log_pipe() {
  INSPAN_TRY(pipe, os::make_pipe());
  ::fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK);
  return std::move(pipe);
}

Result<os::Fd> attach_log(const os::Fd& connection, const os::Fd& log) {
  INSPAN_TRY(ends, socket_pair());
  INSPAN_CHECK(send_packet(ends.first, std::string(1, kHandover), {connection.get(), log.get()}, MSG_DONTWAIT));
  return std::move(ends.second);
}

Recorder::Recorder(os::Fd& socket) {
  if (char first = 0; ::recv(socket.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1 || first != kHandover) return;
  Result<Packet> packet = receive_packet(socket);
  if (!packet || packet->descriptors.size() != 2) {
    socket.close();
    return;
  }
  socket = std::move(packet->descriptors.front());
  log_ = std::move(packet->descriptors.back());
}

void Recorder::record(std::string_view shown) {
  if (!log_) return;
  std::string text = holds_return_ ? "\r" : "";
  text += shown;
  holds_return_ = shown.ends_with('\r');
  if (holds_return_) text.pop_back();
  // The terminal has put a carriage return before each of the command's line feeds, and the log should not have them.
  boost::replace_all(text, "\r\n", "\n");
  if (!os::write_all(log_.get(), "the job's log", text)) log_.close();
}

}  // namespace inspan::session
