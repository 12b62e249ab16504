// One end of a session: moves data between its socket and local descriptors, within the window.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/os/file.h"
#include "protocol/session/inbox.h"

namespace inspan::session {

// The descriptors stay their owner's, and keep their flags. One that blocks holds up the pump while it does.
class Pump {
 public:
  explicit Pump(os::Fd socket) : socket_(std::move(socket)) {}

  void read_from(Kind stream, int fd) { sources_[stream] = fd; }
  void write_to(Kind stream, int fd, std::function<void()> at_end = {}) { sinks_[stream] = {fd, std::move(at_end)}; }
  void send(Kind kind, std::string_view bytes) { unsent_ += frame(kind, bytes); }

  // Waits until something can move or `wake` is readable, and moves it. Gives the frames that are not about data.
  std::vector<Frame> step(int wake = -1);

  // From now on a source that has nothing ready has ended. They must not block.
  void drain() { draining_ = true; }

  // It is shown each piece that is read from a source, before the piece is sent.
  std::function<void(std::string_view)> on_read;

  // For what follows to be no frames.
  os::Fd release() { return std::move(socket_); }

  bool connected() const { return static_cast<bool>(socket_); }
  bool has_sources() const { return !sources_.empty(); }
  bool has_sinks() const { return !sinks_.empty(); }
  bool has_unwritten() const { return !inbox_.empty(); }

  // The errno of a sink that failed. Its data is dropped but not `taken`, so that the sender soon stops.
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
  std::string buffer_ = std::string(kLargestPiece, '\0');
  std::size_t untaken_ = 0;
  bool draining_ = false;
  std::optional<int> write_error_;
};

}  // namespace inspan::session
