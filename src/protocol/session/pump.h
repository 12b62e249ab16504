// One end of a session, which moves data between the session's socket and local descriptors under flow control.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/os/file.h"
#include "protocol/session/inbox.h"

namespace inspan::session {

// A poll loop that its owner drives by calling `step`. The local descriptors are not owned, and their flags are not
// changed. A blocking descriptor holds up the pump while it blocks.
class Pump {
 public:
  explicit Pump(os::Fd socket) : socket_(std::move(socket)) {}

  void read_from(Kind stream, int fd) { sources_[stream] = fd; }
  void write_to(Kind stream, int fd, std::function<void()> at_end = {}) { sinks_[stream] = {fd, std::move(at_end)}; }
  void send(Kind kind, std::string_view bytes) { unsent_ += frame(kind, bytes); }

  // Waits until some data can move or `wake` is readable, and moves the data. Returns the received frames that are
  // neither data nor acknowledgements.
  std::vector<Frame> step(int wake = -1);

  // From now on, treats a source that has nothing ready as ended. The sources must be non-blocking.
  void drain() { draining_ = true; }

  // If set, this callback sees each piece that is read from a source, before the piece is sent.
  std::function<void(std::string_view)> on_read;

  // Gives up the socket, for a caller that will speak another protocol on it.
  os::Fd release() { return std::move(socket_); }

  bool connected() const { return static_cast<bool>(socket_); }
  bool has_sources() const { return !sources_.empty(); }
  bool has_sinks() const { return !sinks_.empty(); }
  bool has_unwritten() const { return !inbox_.empty(); }

  // Returns the errno of a sink that failed. That sink's data is dropped without being acknowledged, so that the sender
  // soon stops.
  std::optional<int> write_error() const { return write_error_; }

 private:
  struct Sink {
    int fd = -1;
    std::function<void()> at_end;
  };

  std::vector<Frame> receive();
  void flush();
  void read_source(Kind stream);
  void write_front();
  void settle_front();

  os::Fd socket_;
  std::map<Kind, int> sources_;
  std::map<Kind, Sink> sinks_;
  FrameReader reader_;
  Inbox inbox_;
  std::string unsent_;
  std::string buffer_ = std::string(kMaxPieceBytes, '\0');
  // The bytes sent that the other end has not yet acknowledged with `taken`.
  std::size_t untaken_ = 0;
  bool draining_ = false;
  std::optional<int> write_error_;
};

}  // namespace inspan::session
