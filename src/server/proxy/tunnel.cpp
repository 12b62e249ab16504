#include "server/proxy/tunnel.h"

#include <sys/socket.h>

#include <array>

#include "protocol/session/sockets.h"
#include "protocol/session/wire.h"

namespace inspan::proxy {
namespace {

using session::kStreamWindow;
using session::StreamSignal;
using End = Tunnel::StreamHandler::End;

// HTTP servers close idle connections after two seconds or more, and a request must not race with that.
constexpr Duration kMaxIdleDuration = std::chrono::seconds(1);

}  // namespace

Tunnel::Tunnel(net::Loop& loop, os::Fd socket, net::Callback on_change)
    : loop_(loop),
      socket_(std::move(socket)),
      watch_(std::in_place, loop, socket_.get()),
      on_change_(std::move(on_change)) {}

std::shared_ptr<Tunnel> Tunnel::start(net::Loop& loop, os::Fd socket, int port, net::Callback on_change) {
  auto tunnel = std::make_shared<Tunnel>(loop, std::move(socket), std::move(on_change));
  tunnel->unsent_ = session::frame(session::Kind::tunnel, session::number(port));
  tunnel->flush();
  tunnel->watch_->when_readable([self = tunnel.get()] { self->receive(); });
  return tunnel;
}

void Tunnel::post(const session::TunnelMessage& parcel) {
  session::append_tunnel_message(unsent_, parcel);
  // The flush runs after the other connections that are ready, so that their messages go in the same write.
  if (!std::exchange(flushing_, true)) loop_.post([self = shared_from_this()] { self->flush(); });
}

// A failure to send is left for `receive` to find.
void Tunnel::flush() {
  if (!socket_) return;
  const ssize_t count = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (!session::would_block(count)) unsent_.erase(0, count < 0 ? unsent_.size() : count);
  flushing_ = !unsent_.empty();
  if (flushing_) watch_->when_writable([this] { flush(); });
}

void Tunnel::receive() {
  const auto self = shared_from_this();
  std::array<char, session::kMaxPieceBytes> buffer;
  const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count <= 0 && !session::would_block(count)) return end();
  if (count > 0) unread_.append(buffer.data(), count);
  if (!handle_input()) return end();
  if (watch_) watch_->when_readable([this] { receive(); });
}

// Handles all the complete messages that have arrived. Returns false for a protocol violation, which the job's own
// programs could cause.
bool Tunnel::handle_input() {
  if (!is_open_) {
    const std::string greeting = session::frame(session::Kind::tunnel, "");
    if (!unread_.starts_with(greeting)) return greeting.starts_with(unread_);
    unread_.erase(0, greeting.size());
    is_open_ = true;
    on_change_();
  }
  std::string_view rest = unread_;
  while (socket_) {
    const auto parcel = session::take_tunnel_message(rest);
    if (!parcel || (*parcel && !handle_message(**parcel))) return false;
    if (!*parcel) break;
  }
  unread_.erase(0, unread_.size() - rest.size());
  return true;
}

bool Tunnel::handle_message(const session::TunnelMessage& parcel) {
  const auto found = streams_.find(parcel.stream);
  if (found == streams_.end()) return true;
  Stream& stream = found->second;
  const std::shared_ptr<StreamHandler> handler = stream.handler;
  switch (parcel.signal) {
    case StreamSignal::open:
      stream.connected = true;
      if (handler) handler->on_connected();
      return true;
    case StreamSignal::data:
      if (stream.unconsumed >= kStreamWindow) return false;
      stream.unconsumed += parcel.bytes.size();
      handler ? handler->on_data(parcel.bytes) : close(parcel.stream);
      return true;
    case StreamSignal::taken:
      stream.unacknowledged -= std::min<std::size_t>(stream.unacknowledged, session::number_in(parcel.bytes));
      if (handler) handler->on_writable();
      return true;
    case StreamSignal::close: {
      const bool was_delivered = session::number_in(parcel.bytes) != stream.sent_before;
      const End how = !stream.connected ? End::refused : was_delivered ? End::closed : End::undelivered;
      streams_.erase(found);
      if (handler) handler->on_end(how);
      return true;
    }
  }
  return false;
}

Tunnel::StreamId Tunnel::acquire_stream(std::shared_ptr<StreamHandler> handler, bool may_reuse) {
  while (may_reuse && !idle_streams_.empty() && os::Steady::now() - idle_streams_.back().second < kMaxIdleDuration) {
    const auto stream = streams_.find(idle_streams_.back().first);
    idle_streams_.pop_back();
    if (stream == streams_.end()) continue;
    stream->second.handler = std::move(handler);
    stream->second.sent_before = stream->second.sent;
    return stream->first;
  }
  streams_[++last_stream_id_].handler = std::move(handler);
  post({StreamSignal::open, last_stream_id_});
  return last_stream_id_;
}

std::size_t Tunnel::send(StreamId stream, std::string_view bytes) {
  Stream& own = streams_.at(stream);
  bytes = bytes.substr(0, kStreamWindow - own.unacknowledged);
  if (!bytes.empty()) post({StreamSignal::data, stream, bytes});
  own.sent += bytes.size();
  own.unacknowledged += bytes.size();
  return bytes.size();
}

void Tunnel::consumed(StreamId stream) {
  std::size_t& unconsumed = streams_.at(stream).unconsumed;
  if (unconsumed >= kStreamWindow / 4)
    post({StreamSignal::taken, stream, session::number(std::exchange(unconsumed, 0))});
}

void Tunnel::rest(StreamId stream) {
  consumed(stream);
  idle_streams_.emplace_back(stream, os::Steady::now());
  streams_.at(stream).handler.reset();
}

void Tunnel::close(StreamId stream) {
  if (const auto gone = streams_.extract(stream)) post({StreamSignal::close, stream});
}

void Tunnel::close_idle_streams() {
  for (; !idle_streams_.empty() && os::Steady::now() - idle_streams_.front().second >= kMaxIdleDuration;
       idle_streams_.pop_front())
    close(idle_streams_.front().first);
}

void Tunnel::end() {
  if (!socket_) return;
  const auto self = shared_from_this();
  is_open_ = false;
  watch_.reset();
  socket_.close();
  while (!streams_.empty()) {
    const auto stream = streams_.extract(streams_.begin());
    if (stream.mapped().handler) stream.mapped().handler->on_end(End::lost);
  }
  on_change_();
}

}  // namespace inspan::proxy
