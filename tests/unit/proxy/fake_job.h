// The job's end of a tunnel, with an HTTP server behind it whose behaviour a test decides.
#pragma once

#include <sys/socket.h>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/net/loop.h"
#include "protocol/session/sockets.h"
#include "protocol/session/streams.h"
#include "protocol/session/wire.h"

namespace inspan::proxy {

// A fake job answers a probe of /health by itself, and keeps each other request for the test to answer.
class FakeJob {
 public:
  // Takes the socket of a new tunnel, which opens at once unless `is_reachable` is false.
  void attach(net::Loop& loop, os::Fd socket) {
    hang_up();
    socket_ = std::move(socket);
    watcher_.emplace(loop, socket_.get());
    if (is_reachable) open_tunnel();
  }

  void open_tunnel() {
    write(session::frame(session::Kind::tunnel, ""));
    unread_.clear();
    header_left_ = session::frame(session::Kind::tunnel, session::number(0)).size();
    watcher_->when_readable([this] { receive(); });
  }

  void hang_up() {
    watcher_.reset();
    socket_.close();
    open_streams.clear();
  }

  bool is_attached() const { return static_cast<bool>(socket_); }

  void answer(std::uint32_t stream, int status, std::string_view body) {
    post({session::StreamSignal::data, stream,
          fmt::format("HTTP/1.1 {} X\r\ncontent-length: {}\r\n\r\n{}", status, body.size(), body)});
  }

  bool is_reachable = true;
  bool is_listening = true;
  int health_status = 200;
  std::vector<std::uint32_t> requests;                // The stream of each request that has arrived.
  std::map<std::uint32_t, std::string> open_streams;  // Each stream's part of a request that is not yet whole.

 private:
  void write(std::string_view bytes) { ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  void post(const session::TunnelMessage& message) {
    std::string bytes;
    session::append_tunnel_message(bytes, message);
    write(bytes);
  }

  void receive() {
    std::array<char, 4096> buffer{};
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0 && !session::would_block(count)) return hang_up();
    if (count > 0) unread_.append(buffer.data(), count);
    std::string_view rest = unread_;
    const std::size_t skipped = std::min(header_left_, rest.size());
    header_left_ -= skipped;
    rest.remove_prefix(skipped);
    while (const auto message = session::take_tunnel_message(rest).value()) handle(*message);
    unread_.erase(0, unread_.size() - rest.size());
    watcher_->when_readable([this] { receive(); });
  }

  void handle(const session::TunnelMessage& message) {
    using session::StreamSignal;
    const std::uint32_t stream = message.stream;
    if (message.signal == StreamSignal::open) {
      if (is_listening) open_streams.try_emplace(stream);
      return post({is_listening ? StreamSignal::open : StreamSignal::close, stream});
    }
    if (message.signal == StreamSignal::close) open_streams.erase(stream);
    if (message.signal != StreamSignal::data || !open_streams.contains(stream)) return;
    std::string& head = open_streams[stream].append(message.bytes);
    if (!head.ends_with("\r\n\r\n")) return;
    std::exchange(head, {}).starts_with("GET /health ") ? answer(stream, health_status, "")
                                                        : requests.push_back(stream);
  }

  os::Fd socket_;
  std::optional<net::FdWatcher> watcher_;
  std::string unread_;
  std::size_t header_left_ = 0;  // How much of the frame that asks for the tunnel has yet to be skipped.
};

}  // namespace inspan::proxy
