// The proxy's end of a tunnel to one replica. protocol/session/streams.h defines the protocol.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/net/loop.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/session/streams.h"

namespace inspan::proxy {

// Multiplexes streams over one socket. Each stream is a TCP connection to the replica's port, with its own flow-control
// window, and an idle stream is kept briefly for reuse. Only the proxy's thread may use a tunnel.
class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  using StreamId = std::uint32_t;

  // The user of a stream. The tunnel keeps the handler alive until the stream is closed or becomes idle.
  class StreamHandler {
   public:
    virtual ~StreamHandler() = default;
    virtual void on_connected() {}
    // The handler must call `consumed` once it has passed these bytes on.
    virtual void on_data(std::string_view bytes) = 0;
    virtual void on_writable() {}

    enum class End : std::uint8_t {
      refused,      // Nothing listens on the port.
      undelivered,  // The replica got nothing that this handler sent.
      closed,
      lost  // The whole tunnel was lost.
    };
    virtual void on_end(End end) = 0;
  };

  // Starts a tunnel to `port` in the job. `on_change` is called when the tunnel opens, and when it ends.
  static std::shared_ptr<Tunnel> start(net::Loop& loop, os::Fd socket, int port, net::Callback on_change);
  Tunnel(net::Loop& loop, os::Fd socket, net::Callback on_change);

  bool is_open() const { return is_open_; }

  // Gives the handler a stream: the one that became idle last, if `may_reuse` and there is one, or else a new one.
  StreamId acquire_stream(std::shared_ptr<StreamHandler> handler, bool may_reuse);

  // Sends as much as the stream's window allows, and returns how many bytes that was.
  std::size_t send(StreamId stream, std::string_view bytes);
  // Acknowledges all the data that the stream's handler has been given.
  void consumed(StreamId stream);

  // The first of these keeps the stream idle for reuse, and the second closes it. The handler gets no more calls after
  // either.
  void rest(StreamId stream);
  void close(StreamId stream);

  void close_idle_streams();
  void end();

 private:
  struct Stream {
    std::shared_ptr<StreamHandler> handler;
    bool connected = false;
    std::uint32_t sent = 0;
    std::uint32_t sent_before = 0;  // The value of `sent` when the current handler acquired the stream.
    // The bytes that have been sent, and that the job's end has not acknowledged.
    std::size_t unacknowledged = 0;
    std::size_t unconsumed = 0;
  };

  void post(const session::TunnelMessage& parcel);
  void flush();
  void receive();
  bool handle_input();
  bool handle_message(const session::TunnelMessage& parcel);

  net::Loop& loop_;
  os::Fd socket_;
  std::optional<net::FdWatcher> watch_;
  net::Callback on_change_;
  bool is_open_ = false;
  bool flushing_ = false;
  std::string unread_;
  std::string unsent_;
  StreamId last_stream_id_ = 0;
  std::unordered_map<StreamId, Stream> streams_;
  std::deque<std::pair<StreamId, os::Steady::time_point>> idle_streams_;
};

}  // namespace inspan::proxy
