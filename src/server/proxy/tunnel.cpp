#include "server/proxy/tunnel.h"

#include <sys/socket.h>

#include <array>

#include "protocol/session/sockets.h"
#include "protocol/session/wire.h"

namespace inspan::proxy {
namespace {

using session::kLaneWindow;
using session::Signal;
using End = Tunnel::Traveller::End;

// HTTP servers close idle connections after two seconds or more, and a request must not race with that.
constexpr Duration kLongestRest = std::chrono::seconds(1);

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

void Tunnel::post(const session::Parcel& parcel) {
  session::append_parcel(unsent_, parcel);
  // The flush runs after the other connections that are ready, so that their messages go in the same write.
  if (!std::exchange(flushing_, true)) loop_.post([self = shared_from_this()] { self->flush(); });
}

// A failure to send is left for `receive` to find.
void Tunnel::flush() {
  if (!socket_) return;
  const ssize_t count = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (!session::must_wait(count)) unsent_.erase(0, count < 0 ? unsent_.size() : count);
  flushing_ = !unsent_.empty();
  if (flushing_) watch_->when_writable([this] { flush(); });
}

void Tunnel::receive() {
  const auto self = shared_from_this();
  std::array<char, session::kLargestPiece> buffer;
  const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count <= 0 && !session::must_wait(count)) return end();
  if (count > 0) unread_.append(buffer.data(), count);
  if (!take_all()) return end();
  if (watch_) watch_->when_readable([this] { receive(); });
}

// Handles all the complete messages that have arrived. Returns false for a protocol violation, which the job's own
// programs could cause.
bool Tunnel::take_all() {
  if (!is_open_) {
    const std::string greeting = session::frame(session::Kind::tunnel, "");
    if (!unread_.starts_with(greeting)) return greeting.starts_with(unread_);
    unread_.erase(0, greeting.size());
    is_open_ = true;
    on_change_();
  }
  std::string_view rest = unread_;
  while (socket_) {
    const auto parcel = session::take_parcel(rest);
    if (!parcel || (*parcel && !take(**parcel))) return false;
    if (!*parcel) break;
  }
  unread_.erase(0, unread_.size() - rest.size());
  return true;
}

bool Tunnel::take(const session::Parcel& parcel) {
  const auto found = lanes_.find(parcel.lane);
  if (found == lanes_.end()) return true;
  Lane& lane = found->second;
  const std::shared_ptr<Traveller> traveller = lane.traveller;
  switch (parcel.signal) {
    case Signal::open:
      lane.connected = true;
      if (traveller) traveller->on_connected();
      return true;
    case Signal::data:
      if (lane.unconsumed >= kLaneWindow) return false;
      lane.unconsumed += parcel.bytes.size();
      traveller ? traveller->on_data(parcel.bytes) : close(parcel.lane);
      return true;
    case Signal::taken:
      lane.untaken -= std::min<std::size_t>(lane.untaken, session::number_in(parcel.bytes));
      if (traveller) traveller->on_room();
      return true;
    case Signal::close: {
      const bool was_heard = session::number_in(parcel.bytes) != lane.sent_before;
      const End how = !lane.connected ? End::refused : was_heard ? End::closed : End::unheard;
      lanes_.erase(found);
      if (traveller) traveller->on_end(how);
      return true;
    }
  }
  return false;
}

Tunnel::LaneId Tunnel::board(std::shared_ptr<Traveller> traveller, bool may_reuse) {
  while (may_reuse && !resting_.empty() && os::Steady::now() - resting_.back().second < kLongestRest) {
    const auto lane = lanes_.find(resting_.back().first);
    resting_.pop_back();
    if (lane == lanes_.end()) continue;
    lane->second.traveller = std::move(traveller);
    lane->second.sent_before = lane->second.sent;
    return lane->first;
  }
  lanes_[++last_lane_].traveller = std::move(traveller);
  post({Signal::open, last_lane_});
  return last_lane_;
}

std::size_t Tunnel::send(LaneId lane, std::string_view bytes) {
  Lane& own = lanes_.at(lane);
  bytes = bytes.substr(0, kLaneWindow - own.untaken);
  if (!bytes.empty()) post({Signal::data, lane, bytes});
  own.sent += bytes.size();
  own.untaken += bytes.size();
  return bytes.size();
}

void Tunnel::consumed(LaneId lane) {
  std::size_t& unconsumed = lanes_.at(lane).unconsumed;
  if (unconsumed >= kLaneWindow / 4) post({Signal::taken, lane, session::number(std::exchange(unconsumed, 0))});
}

void Tunnel::rest(LaneId lane) {
  consumed(lane);
  resting_.emplace_back(lane, os::Steady::now());
  lanes_.at(lane).traveller.reset();
}

void Tunnel::close(LaneId lane) {
  if (const auto gone = lanes_.extract(lane)) post({Signal::close, lane});
}

void Tunnel::close_stale_lanes() {
  for (; !resting_.empty() && os::Steady::now() - resting_.front().second >= kLongestRest; resting_.pop_front())
    close(resting_.front().first);
}

void Tunnel::end() {
  if (!socket_) return;
  const auto self = shared_from_this();
  is_open_ = false;
  watch_.reset();
  socket_.close();
  while (!lanes_.empty()) {
    const auto lane = lanes_.extract(lanes_.begin());
    if (lane.mapped().traveller) lane.mapped().traveller->on_end(End::lost);
  }
  on_change_();
}

}  // namespace inspan::proxy
