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
    for (flush(); socket_ && !(stopping_ && streams_.empty() && unsent_.empty()); flush()) {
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
  struct TunnelStream {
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
    if (count < 0 && !would_block(count)) socket_.close();
  }

  void receive() {
    while (socket_) {
      const ssize_t count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (would_block(count)) return;
      if (count <= 0) return socket_.close();
      unread_.append(buffer_.data(), count);
      take_whole_messages();
    }
  }

  void take_whole_messages() {
    std::string_view rest = unread_;
    while (socket_) {
      const auto message = take_tunnel_message(rest);
      if (!message) return socket_.close();
      if (!*message) break;
      take(**message);
    }
    unread_.erase(0, unread_.size() - rest.size());
  }

  void take(const TunnelMessage& message) {
    if (message.signal == StreamSignal::open) return dial(message.stream, streams_[message.stream], prefers_v6_);
    const auto found = streams_.find(message.stream);
    if (found == streams_.end()) return;
    TunnelStream& stream = found->second;
    if (message.signal == StreamSignal::close) {
      streams_.erase(found);
    } else if (message.signal == StreamSignal::taken) {
      stream.untaken -= std::min<std::size_t>(stream.untaken, number_in(message.bytes));
      read(message.stream, stream);
    } else if (stream.unwritten.size() + stream.unreported >= kStreamWindow) {
      // A caller that ignores the window could make this process buffer any amount, so it loses its tunnel.
      socket_.close();
    } else {
      stream.unwritten += message.bytes;
      write(message.stream, stream);
    }
  }

  void dial(std::uint32_t id, TunnelStream& stream, bool over_v6) {
    stream.over_v6 = over_v6;
    Result<os::Fd> socket = begin_connecting(over_v6 ? "::1" : "127.0.0.1", port_);
    if (!socket) return on_refused(id, stream);
    stream.socket = std::move(*socket);
    watch(stream.socket, id);
  }

  void on_refused(std::uint32_t id, TunnelStream& stream) {
    std::exchange(stream.tried_both, true) ? close(id, stream) : dial(id, stream, !stream.over_v6);
  }

  void on_ready(std::uint32_t id, std::uint32_t events) {
    const auto found = streams_.find(id);
    if (found == streams_.end()) return;
    TunnelStream& stream = found->second;
    if (!stream.connected) {
      if ((events & (EPOLLERR | EPOLLHUP)) != 0) return on_refused(id, stream);
      stream.connected = true;
      prefers_v6_ = stream.over_v6;
      append_tunnel_message(unsent_, {StreamSignal::open, id});
    }
    stream.readable |= (events & ~EPOLLOUT) != 0;
    stream.ending |= (events & (EPOLLRDHUP | EPOLLERR | EPOLLHUP)) != 0;
    write(id, stream);
    read(id, stream);
  }

  // A failed send is left for `read` to find, after it has read whatever the service sent last.
  void write(std::uint32_t id, TunnelStream& stream) {
    if (!stream.connected || stream.unwritten.empty()) return;
    const ssize_t count =
        ::send(stream.socket.get(), stream.unwritten.data(), stream.unwritten.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count <= 0) return;
    stream.unwritten.erase(0, count);
    stream.written += count;
    stream.unreported += count;
    if (stream.unreported >= kStreamWindow / 4)
      append_tunnel_message(unsent_, {StreamSignal::taken, id, number(std::exchange(stream.unreported, 0))});
  }

  void read(std::uint32_t id, TunnelStream& stream) {
    while (stream.readable && stream.untaken < kStreamWindow) {
      const ssize_t count = ::recv(stream.socket.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (count <= 0 && !would_block(count)) return close(id, stream);
      stream.readable = count == std::ssize(buffer_) || (count > 0 && stream.ending);
      if (count < 0) return;
      stream.untaken += count;
      append_tunnel_message(unsent_, {StreamSignal::data, id, {buffer_.data(), static_cast<std::size_t>(count)}});
    }
  }

  void close(std::uint32_t id, const TunnelStream& stream) {
    append_tunnel_message(unsent_, {StreamSignal::close, id, number(stream.written)});
    streams_.erase(id);
  }

  os::Fd poller_{::epoll_create1(EPOLL_CLOEXEC)};
  os::Fd socket_;
  int port_;
  const os::Fd& signals_;
  std::unordered_map<std::uint32_t, TunnelStream> streams_;
  std::string unread_;
  std::string unsent_ = frame(Kind::tunnel, "");
  std::string buffer_ = std::string(kMaxPieceBytes, '\0');
  bool prefers_v6_ = false;
  bool stopping_ = false;
};

}  // namespace

void append_tunnel_message(std::string& to, const TunnelMessage& message) {
  to += static_cast<char>(message.signal);
  to.append(number(message.stream)).append(number(message.bytes.size())).append(message.bytes);
}

Result<std::optional<TunnelMessage>> take_tunnel_message(std::string_view& bytes) {
  if (bytes.size() < kHeadSize) return std::nullopt;
  const std::size_t length = number_in(bytes.substr(1 + kNumberSize));
  if (length > kStreamWindow) return fail(ErrorKind::failed, "the other end of the tunnel sent nonsense");
  if (bytes.size() < kHeadSize + length) return std::nullopt;
  const TunnelMessage message{static_cast<StreamSignal>(bytes.front()), number_in(bytes.substr(1)),
                              bytes.substr(kHeadSize, length)};
  bytes.remove_prefix(kHeadSize + length);
  return message;
}

void serve_tunnel(os::Fd socket, int port, const os::Fd& signals) {
  os::raise_open_file_limit();
  Tunnel(std::move(socket), port, signals).run();
}

}  // namespace inspan::session
