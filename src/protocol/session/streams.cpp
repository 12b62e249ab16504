#include "protocol/session/streams.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <unordered_map>

#include "base/os/system.h"
#include "protocol/session/sockets.h"
#include "protocol/session/wire.h"

namespace inspan::session {
namespace {

constexpr std::size_t kHeadSize = 1 + 2 * kNumberSize;
// These are the epoll keys of the tunnel's own descriptors. A stream's key is its 32-bit number.
constexpr std::uint64_t kCaller = 1ULL << 32;
constexpr std::uint64_t kSignals = kCaller + 1;

// The job's end of a tunnel. It uses edge-triggered epoll, so each stream remembers whether its socket is still
// readable.
class Tunnel {
 public:
  Tunnel(os::Fd socket, int port, const os::Fd& signals) : socket_(std::move(socket)), port_(port), signals_(signals) {
    watch(socket_, kCaller);
    watch(signals_, kSignals);
  }

  void run() {
    std::array<epoll_event, 256> events{};
    for (flush(); socket_ && !(stopping_ && lanes_.empty() && unsent_.empty()); flush()) {
      const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        const std::uint64_t key = events.at(i).data.u64;
        if (key == kCaller) receive();
        if (key == kSignals) take_signals();
        if (key < kCaller) on_ready(key, events.at(i).events);
      }
    }
  }

 private:
  struct Lane {
    os::Fd socket;
    bool over_v6 = false;
    bool tried_both = false;  // Whether both loopback addresses, IPv4 and IPv6, have been tried.
    bool connected = false;
    bool readable = false;
    bool ending = false;  // The service has closed its end, so reading must go on after a short read.
    std::string unwritten;
    std::uint32_t written = 0;
    std::size_t unreported = 0;  // The bytes written that have not been acknowledged to the caller yet.
    // The bytes sent that the caller has not acknowledged yet.
    std::size_t untaken = 0;
  };

  void watch(const os::Fd& fd, std::uint64_t key) const {
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.u64 = key}};
    ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd.get(), &event);
  }

  void take_signals() {
    for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;)
      stopping_ |= signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM;
  }

  void flush() {
    if (unsent_.empty()) return;
    const ssize_t count = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) unsent_.erase(0, count);
    if (count < 0 && !must_wait(count)) socket_.close();
  }

  void receive() {
    ssize_t count = 0;
    while ((count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT)) > 0)
      unread_.append(buffer_.data(), count);
    if (!must_wait(count)) return socket_.close();
    std::string_view rest = unread_;
    while (socket_) {
      const auto parcel = take_parcel(rest);
      if (!parcel) return socket_.close();
      if (!*parcel) break;
      take(**parcel);
    }
    unread_.erase(0, unread_.size() - rest.size());
  }

  void take(const Parcel& parcel) {
    if (parcel.signal == Signal::open) return dial(parcel.lane, lanes_[parcel.lane], prefers_v6_);
    const auto found = lanes_.find(parcel.lane);
    if (found == lanes_.end()) return;
    Lane& lane = found->second;
    if (parcel.signal == Signal::close) {
      lanes_.erase(found);
    } else if (parcel.signal == Signal::taken) {
      lane.untaken -= std::min<std::size_t>(lane.untaken, number_in(parcel.bytes));
      read(parcel.lane, lane);
    } else {
      lane.unwritten += parcel.bytes;
      write(parcel.lane, lane);
    }
  }

  void dial(std::uint32_t id, Lane& lane, bool over_v6) {
    lane.over_v6 = over_v6;
    Result<os::Fd> socket = begin_connecting(over_v6 ? "::1" : "127.0.0.1", port_);
    if (!socket) return on_refused(id, lane);
    lane.socket = std::move(*socket);
    watch(lane.socket, id);
  }

  void on_refused(std::uint32_t id, Lane& lane) {
    std::exchange(lane.tried_both, true) ? close(id, lane) : dial(id, lane, !lane.over_v6);
  }

  void on_ready(std::uint32_t id, std::uint32_t events) {
    const auto found = lanes_.find(id);
    if (found == lanes_.end()) return;
    Lane& lane = found->second;
    if (!lane.connected) {
      if ((events & (EPOLLERR | EPOLLHUP)) != 0) return on_refused(id, lane);
      lane.connected = true;
      prefers_v6_ = lane.over_v6;
      append_parcel(unsent_, {Signal::open, id});
    }
    lane.readable |= (events & ~EPOLLOUT) != 0;
    lane.ending |= (events & (EPOLLRDHUP | EPOLLERR | EPOLLHUP)) != 0;
    write(id, lane);
    read(id, lane);
  }

  // A failed send is left for `read` to find, after it has read whatever the service sent last.
  void write(std::uint32_t id, Lane& lane) {
    if (!lane.connected || lane.unwritten.empty()) return;
    const ssize_t count =
        ::send(lane.socket.get(), lane.unwritten.data(), lane.unwritten.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count <= 0) return;
    lane.unwritten.erase(0, count);
    lane.written += count;
    lane.unreported += count;
    if (lane.unreported >= kLaneWindow / 4)
      append_parcel(unsent_, {Signal::taken, id, number(std::exchange(lane.unreported, 0))});
  }

  void read(std::uint32_t id, Lane& lane) {
    while (lane.readable && lane.untaken < kLaneWindow) {
      const ssize_t count = ::recv(lane.socket.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (count <= 0 && !must_wait(count)) return close(id, lane);
      lane.readable = count == std::ssize(buffer_) || (count > 0 && lane.ending);
      if (count < 0) return;
      lane.untaken += count;
      append_parcel(unsent_, {Signal::data, id, {buffer_.data(), static_cast<std::size_t>(count)}});
    }
  }

  void close(std::uint32_t id, const Lane& lane) {
    append_parcel(unsent_, {Signal::close, id, number(lane.written)});
    lanes_.erase(id);
  }

  os::Fd poller_{::epoll_create1(EPOLL_CLOEXEC)};
  os::Fd socket_;
  int port_;
  const os::Fd& signals_;
  std::unordered_map<std::uint32_t, Lane> lanes_;
  std::string unread_;
  std::string unsent_ = frame(Kind::tunnel, "");
  std::string buffer_ = std::string(kLargestPiece, '\0');
  bool prefers_v6_ = false;
  bool stopping_ = false;
};

}  // namespace

void append_parcel(std::string& to, const Parcel& parcel) {
  to += static_cast<char>(parcel.signal);
  to.append(number(parcel.lane)).append(number(parcel.bytes.size())).append(parcel.bytes);
}

Result<std::optional<Parcel>> take_parcel(std::string_view& bytes) {
  if (bytes.size() < kHeadSize) return std::nullopt;
  const std::size_t length = number_in(bytes.substr(1 + kNumberSize));
  if (length > kLaneWindow) return fail(ErrorKind::failed, "the other end of the tunnel sent nonsense");
  if (bytes.size() < kHeadSize + length) return std::nullopt;
  const Parcel parcel{static_cast<Signal>(bytes.front()), number_in(bytes.substr(1)), bytes.substr(kHeadSize, length)};
  bytes.remove_prefix(kHeadSize + length);
  return parcel;
}

void serve_tunnel(os::Fd socket, int port, const os::Fd& signals) {
  os::raise_open_file_limit();
  Tunnel(std::move(socket), port, signals).run();
}

}  // namespace inspan::session
