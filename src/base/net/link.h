// Named channels of messages, multiplexed on one connection. Each channel is an HTTP/2 stream with its own flow
// control, so no channel can hold up another. Everything here must be used on the loop's thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/net/http.h"

struct nghttp2_session;

namespace inspan::net {

inline constexpr Bytes kMaxMessageSize = kMegabyte * 16;

class Link;

// One two-way stream of length-prefixed messages on a Link.
class Channel {
 public:
  const std::string& name() const { return name_; }

  // Queues a message, and never blocks. For backpressure, a sender with much to send watches `backlog` and waits for
  // `on_drained`.
  void send(std::string_view message);
  std::size_t backlog() const { return outgoing_.size() - sent_; }

  // Stops granting flow-control credit. While the channel is paused, the other side can send at most one more window,
  // and those messages are still delivered.
  void pause() { paused_ = true; }
  void resume();

  // Ends the channel once its backlog has been sent. No callback is made after this call.
  void close();

  std::function<void(std::string_view)> on_message;
  Callback on_drained;
  Callback on_closed;  // Called when the other side closes the channel, or when the link closes.

 private:
  friend class Link;

  bool receive(std::string_view bytes);
  void closed_by_peer();

  std::weak_ptr<Link> link_;
  std::int32_t id_ = 0;
  std::string name_;
  std::string incoming_;
  std::string outgoing_;
  std::size_t sent_ = 0;
  // The bytes received for which no flow-control credit has been returned yet.
  std::size_t uncredited_ = 0;
  bool paused_ = false;
  bool closing_ = false;
};

using ChannelPtr = std::shared_ptr<Channel>;

// An HTTP/2 connection that carries channels, such as the one between an agent and the server. A link keeps itself
// alive until either side closes it, or until its heartbeats go unanswered.
class Link : public std::enable_shared_from_this<Link> {
 public:
  enum class Role : std::uint8_t { opens_channels, accepts_channels };

  // Starts a link. Nothing happens until the loop next runs, so the caller can set the callbacks first.
  static std::shared_ptr<Link> start(Loop& loop, Upgraded connection, Role role);

  Link(Loop& loop, StreamPtr stream, Role role);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  ChannelPtr open(const std::string& name);

  // Closes the link. No message is delivered after this call, and the `on_closed` callbacks run later from the loop.
  void close(const std::string& reason);

  std::function<void(const ChannelPtr&)> on_channel;
  std::function<void(const std::string& reason)> on_closed;
  Callback on_silence;  // Called every few seconds while nothing arrives from the other side.

 private:
  friend class Channel;
  struct Callbacks;

  ChannelPtr add_channel(std::int32_t id);
  ChannelPtr channel(std::int32_t id) const;
  void read();
  void process_input(std::string_view bytes);
  void flush_soon();
  void flush();
  void schedule_heartbeat();
  void fit_read_buffer(std::size_t last_read);
  void shrink_buffers();

  Loop& loop_;
  StreamPtr stream_;
  Role role_;
  nghttp2_session* session_ = nullptr;
  std::map<std::int32_t, ChannelPtr> channels_;
  std::string read_buffer_;
  std::string write_buffer_;
  Timer heartbeat_;
  // The number of heartbeats since anything was received.
  int silent_beats_ = 0;
  int quiet_beats_ = 0;  // The number of heartbeats since the last large read or write.
  bool flushing_ = false;
  bool closed_ = false;
};

}  // namespace inspan::net
