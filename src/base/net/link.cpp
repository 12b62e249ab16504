#include "base/net/link.h"

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include <boost/endian/conversion.hpp>
#include <nghttp2/nghttp2.h>

namespace inspan::net {
namespace {

constexpr std::int32_t kChannelWindow = 1 << 20;
constexpr std::int32_t kLinkWindow = 1 << 28;
constexpr std::uint32_t kDefaultFrameSize = 1 << 14;
constexpr std::uint32_t kMaxFrameSize = 1 << 17;
constexpr std::uint32_t kMaxChannels = 1024;
constexpr std::size_t kLengthSize = 4;
constexpr std::size_t kIdleRead = 4096;
constexpr std::size_t kBusyRead = 1 << 18;
constexpr Duration kHeartbeatInterval = std::chrono::seconds(3);
// Silence is counted in heartbeats and not in elapsed time, so a process that was itself paused does not blame the
// other side.
constexpr int kMaxSilentBeats = 5;

nghttp2_nv field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

}  // namespace

void Channel::send(std::string_view message) {
  const auto link = link_.lock();
  if (!link || closing_) return;
  if (sent_ > outgoing_.size() / 2) outgoing_.erase(0, std::exchange(sent_, 0));
  std::array<unsigned char, kLengthSize> length{};
  boost::endian::store_big_u32(length.data(), message.size());
  outgoing_.append(length.begin(), length.end()).append(message);
  nghttp2_session_resume_data(link->session_, id_);
  link->flush_soon();
}

void Channel::resume() {
  paused_ = false;
  const auto link = link_.lock();
  if (!link || uncredited_ == 0) return;
  nghttp2_session_consume_stream(link->session_, id_, std::exchange(uncredited_, 0));
  link->flush_soon();
}

void Channel::close() {
  if (std::exchange(closing_, true)) return;
  const auto link = link_.lock();
  if (!link) return;
  resume();
  nghttp2_session_resume_data(link->session_, id_);
  link->flush_soon();
  // The callbacks are cleared later, since one of them may be running now. They often hold their own channel, which
  // would otherwise never be freed.
  link->loop_.post([self = link->channel(id_)] {
    if (!self) return;
    self->on_message = nullptr;
    self->on_drained = self->on_closed = nullptr;
  });
}

void Channel::closed_by_peer() {
  if (closing_) return;
  const Callback tell = std::move(on_closed);
  close();
  if (tell) tell();
}

bool Channel::receive(std::string_view bytes) {
  const auto link = link_.lock();
  uncredited_ += bytes.size();
  incoming_ += bytes;
  std::string_view rest = incoming_;
  while (rest.size() >= kLengthSize) {
    const std::size_t length = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(rest.data()));
    if (std::cmp_greater(length, kMaxMessageSize.value)) return false;
    if (rest.size() < kLengthSize + length) break;
    if (on_message && !closing_ && !link->closed_) on_message(rest.substr(kLengthSize, length));
    rest.remove_prefix(kLengthSize + length);
  }
  incoming_.erase(0, incoming_.size() - rest.size());
  if (!paused_) resume();
  return true;
}

// The callbacks that nghttp2 makes. Their `user` argument is the Link.
struct Link::Callbacks {
  static Link& link_of(void* user) { return *static_cast<Link*>(user); }

  static ssize_t read_outgoing(nghttp2_session* /*unused*/, std::int32_t id, std::uint8_t* into, std::size_t room,
                               std::uint32_t* flags, nghttp2_data_source* /*unused*/, void* user) {
    const ChannelPtr channel = link_of(user).channel(id);
    if (!channel) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const std::size_t count = std::min(room, channel->backlog());
    if (count == 0 && !channel->closing_) return NGHTTP2_ERR_DEFERRED;
    std::memcpy(into, channel->outgoing_.data() + channel->sent_, count);
    channel->sent_ += count;
    if (channel->backlog() > 0) return static_cast<ssize_t>(count);
    if (channel->closing_) *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (channel->on_drained) {
      link_of(user).loop_.post([channel] {
        if (channel->on_drained && !channel->closing_) channel->on_drained();
      });
    }
    return static_cast<ssize_t>(count);
  }

  static constexpr nghttp2_data_provider kProvider{{}, read_outgoing};

  // Chooses the size of the next DATA frame. nghttp2's buffer grows to this size and never shrinks, so large frames are
  // used only for a large backlog.
  static ssize_t frame_size(nghttp2_session* /*unused*/, std::uint8_t /*unused*/, std::int32_t id,
                            std::int32_t /*unused*/, std::int32_t /*unused*/, std::uint32_t max_bytes, void* user) {
    const ChannelPtr channel = link_of(user).channel(id);
    const bool has_much = channel && channel->backlog() > kDefaultFrameSize;
    return std::min(max_bytes, has_much ? kMaxFrameSize : kDefaultFrameSize);
  }

  static int on_header(nghttp2_session* /*unused*/, const nghttp2_frame* frame, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                       std::uint8_t /*unused*/, void* user) {
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    if (std::string_view(reinterpret_cast<const char*>(name), name_size) == ":path" && value_size > 0) {
      link_of(user).add_channel(frame->hd.stream_id)->name_.assign(value + 1, value + value_size);
    }
    return 0;
  }

  static int on_frame(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
    Link& link = link_of(user);
    const ChannelPtr channel = link.channel(frame->hd.stream_id);
    if (!channel || link.closed_ || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      const nghttp2_nv status = field(":status", "200");
      nghttp2_submit_response(session, channel->id_, &status, 1, &kProvider);
      if (link.on_channel) link.on_channel(channel);
    }
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) channel->closed_by_peer();
    return 0;
  }

  static int on_data(nghttp2_session* session, std::uint8_t /*unused*/, std::int32_t id, const std::uint8_t* data,
                     std::size_t size, void* user) {
    // The connection's window is credited at once, so that only a channel's own window holds its sender back.
    nghttp2_session_consume_connection(session, size);
    const ChannelPtr channel = link_of(user).channel(id);
    if (channel && !channel->receive({reinterpret_cast<const char*>(data), size})) {
      link_of(user).close(fmt::format("a message is larger than the limit of {}", to_text(kMaxMessageSize)));
    }
    return 0;
  }

  static int on_stream_closed(nghttp2_session* /*unused*/, std::int32_t id, std::uint32_t /*unused*/, void* user) {
    if (const ChannelPtr channel = link_of(user).channel(id)) channel->closed_by_peer();
    link_of(user).channels_.erase(id);
    return 0;
  }
};

Link::Link(Loop& loop, StreamPtr stream, Role role)
    : loop_(loop), stream_(std::move(stream)), role_(role), read_buffer_(kIdleRead, '\0'), heartbeat_(loop) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::on_header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::on_frame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::on_data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::on_stream_closed);
  nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, Callbacks::frame_size);
  nghttp2_option* options = nullptr;
  nghttp2_option_new(&options);
  nghttp2_option_set_no_auto_window_update(options, 1);
  const auto create = role == Role::opens_channels ? nghttp2_session_client_new2 : nghttp2_session_server_new2;
  invariant(create(&session_, callbacks, this, options) == 0, "there is memory for a link");
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);

  const std::array<nghttp2_settings_entry, 4> settings{{{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kChannelWindow},
                                                        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, kMaxFrameSize},
                                                        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxChannels},
                                                        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kLinkWindow);
}

Link::~Link() {
  nghttp2_session_del(session_);
  // The callbacks often hold their own channel, so clearing them breaks the cycle.
  for (const auto& [id, channel] : channels_) {
    channel->closing_ = true;
    channel->on_message = nullptr;
    channel->on_drained = channel->on_closed = nullptr;
  }
}

std::shared_ptr<Link> Link::start(Loop& loop, Upgraded connection, Role role) {
  auto link = std::make_shared<Link>(loop, std::move(connection.stream), role);
  loop.post([link, early = std::move(connection.early_bytes)] {
    link->process_input(early);
    link->read();
    link->schedule_heartbeat();
  });
  return link;
}

ChannelPtr Link::add_channel(std::int32_t id) {
  ChannelPtr& channel = channels_[id] = std::make_shared<Channel>();
  channel->link_ = weak_from_this();
  channel->id_ = id;
  return channel;
}

ChannelPtr Link::channel(std::int32_t id) const {
  const auto found = channels_.find(id);
  return found == channels_.end() ? nullptr : found->second;
}

ChannelPtr Link::open(const std::string& name) {
  const std::string path = "/" + name;
  const std::array fields{field(":method", "POST"), field(":scheme", "http"), field(":authority", "inspan"),
                          field(":path", path)};
  const std::int32_t id =
      nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), &Callbacks::kProvider, nullptr);
  if (id < 0) close(nghttp2_strerror(id));
  ChannelPtr channel = add_channel(id);
  channel->name_ = name;
  flush_soon();
  return channel;
}

void Link::read() {
  if (closed_) return;
  stream_->read(read_buffer_, [self = shared_from_this()](Result<std::size_t> count) {
    if (!count) return self->close(count.error().message);
    self->silent_beats_ = 0;
    self->process_input(std::string_view(self->read_buffer_).substr(0, *count));
    self->fit_read_buffer(*count);
    self->read();
  });
}

// A server has thousands of links, so each keeps large buffers only while it fills them.
void Link::fit_read_buffer(std::size_t last_read) {
  if (last_read >= kIdleRead) quiet_beats_ = 0;
  if (last_read == read_buffer_.size()) read_buffer_.resize(std::min(4 * last_read, kBusyRead));
  if (quiet_beats_ > 1 && read_buffer_.size() > kIdleRead) std::string(kIdleRead, '\0').swap(read_buffer_);
}

void Link::shrink_buffers() {
  if (!flushing_) write_buffer_.shrink_to_fit();
  for (const auto& [id, channel] : channels_) {
    if (channel->incoming_.empty()) channel->incoming_.shrink_to_fit();
    if (channel->backlog() == 0) channel->outgoing_.erase(0, std::exchange(channel->sent_, 0)).shrink_to_fit();
  }
}

void Link::process_input(std::string_view bytes) {
  if (closed_) return;
  const ssize_t used =
      nghttp2_session_mem_recv(session_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (used < 0) return close(nghttp2_strerror(static_cast<int>(used)));
  flush_soon();
}

void Link::flush_soon() {
  if (std::exchange(flushing_, true)) return;
  loop_.post([self = shared_from_this()] { self->flush(); });
}

void Link::flush() {
  write_buffer_.clear();
  while (!closed_ && write_buffer_.size() < kMaxFrameSize) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t count = nghttp2_session_mem_send(session_, &bytes);
    if (count < 0) close(nghttp2_strerror(static_cast<int>(count)));
    if (count <= 0) break;
    write_buffer_.append(reinterpret_cast<const char*>(bytes), count);
  }
  if (closed_) return;
  if (write_buffer_.empty()) {
    flushing_ = false;
    if (nghttp2_session_want_read(session_) == 0) close("the other side broke the protocol");
    return;
  }
  if (write_buffer_.size() >= kIdleRead) quiet_beats_ = 0;
  stream_->write(write_buffer_, [self = shared_from_this()](Result<std::size_t> count) {
    if (!count) return self->close(count.error().message);
    self->flush();
  });
}

void Link::schedule_heartbeat() {
  if (closed_) return;
  heartbeat_.set(kHeartbeatInterval, [this] {
    if (++silent_beats_ > kMaxSilentBeats)
      return close("no answer for " + inspan::to_text(kHeartbeatInterval * kMaxSilentBeats));
    if (silent_beats_ > 1 && on_silence) on_silence();
    if (++quiet_beats_ > 1) shrink_buffers();
    if (role_ == Role::opens_channels) nghttp2_submit_ping(session_, NGHTTP2_FLAG_NONE, nullptr);
    flush_soon();
    schedule_heartbeat();
  });
}

void Link::close(const std::string& reason) {
  if (std::exchange(closed_, true)) return;
  heartbeat_.cancel();
  stream_->close();
  loop_.post([self = shared_from_this(), reason] {
    for (const auto& [id, channel] : std::map(self->channels_)) channel->closed_by_peer();
    self->on_channel = nullptr;
    if (const auto tell = std::exchange(self->on_closed, nullptr)) tell(reason);
  });
}

}  // namespace inspan::net
