// Channels of messages that share one connection without holding each other up: HTTP/2 streams, each with its own flow
// control. Everything here happens on the loop's thread.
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

class Channel {
 public:
  const std::string& name() const { return name_; }

  // Never blocks. A sender with much to send watches `backlog` and waits for `on_drained`.
  void send(std::string_view message);
  std::size_t backlog() const { return outgoing_.size() - sent_; }

  // While paused, the other side can send at most one window more. Those messages are still delivered.
  void pause() { paused_ = true; }
  void resume();

  // Ends the channel once its backlog is sent. No callback is made after this.
  void close();

  std::function<void(std::string_view)> on_message;
  Callback on_drained;
  Callback on_closed;  // by the other side, or with the link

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
  std::size_t uncredited_ = 0;
  bool paused_ = false;
  bool closing_ = false;
};

using ChannelPtr = std::shared_ptr<Channel>;

// Lives until it is closed, by either side or by silence.
class Link : public std::enable_shared_from_this<Link> {
 public:
  enum class Role : std::uint8_t { opens_channels, accepts_channels };

  // Nothing happens until the loop next runs, so callbacks can be set first.
  static std::shared_ptr<Link> start(Loop& loop, Upgraded connection, Role role);

  Link(Loop& loop, StreamPtr stream, Role role);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  ChannelPtr open(const std::string& name);

  // No message is delivered after this. The callbacks for closing follow from the loop.
  void close(const std::string& reason);

  std::function<void(const ChannelPtr&)> on_channel;
  std::function<void(const std::string& reason)> on_closed;
  Callback on_silence;  // every few seconds, while the other side says nothing

 private:
  friend class Channel;
  struct Callbacks;

  ChannelPtr add_channel(std::int32_t id);
  ChannelPtr channel(std::int32_t id) const;
  void read();
  void take_in(std::string_view bytes);
  void flush_soon();
  void flush();
  void beat();
  void fit_read_buffer(std::size_t last_read);
  void give_memory_back();

  Loop& loop_;
  StreamPtr stream_;
  Role role_;
  nghttp2_session* session_ = nullptr;
  std::map<std::int32_t, ChannelPtr> channels_;
  std::string read_buffer_;
  std::string write_buffer_;
  Timer heartbeat_;
  int silent_beats_ = 0;
  int quiet_beats_ = 0;  // since much was read or written at once
  bool flushing_ = false;
  bool closed_ = false;
};

}  // namespace inspan::net
