// A fixture for tests of network code: an event loop on the test's own thread, and connections over loopback.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>

#include <gtest/gtest.h>

#include "base/net/stream.h"

namespace inspan {

// One end of a connection, which sends whatever the test tells it to, and collects all that it receives.
struct RawPeer : std::enable_shared_from_this<RawPeer> {
  void keep_reading() {
    stream->read(buffer, [self = shared_from_this()](const Result<std::size_t>& count) {
      self->is_closed = !count;
      if (!count) return;
      self->received.append(self->buffer.data(), *count);
      self->keep_reading();
    });
  }

  net::StreamPtr stream;
  std::array<char, 4096> buffer{};
  std::string received;
  bool is_closed = false;
};

class OnLoopback : public testing::Test {
 protected:
  // Runs the loop until the condition holds. It is also polled, since another thread may be the one to make it true.
  // The deadline only turns a hang into a failure.
  void await(const std::function<bool()>& condition, std::source_location where = std::source_location::current()) {
    bool is_overdue = false;
    net::Timer deadline(loop);
    deadline.set(std::chrono::minutes(1), [&] { is_overdue = true; });
    net::Timer poll(loop);
    const net::Callback poll_again = [&] { poll.set(std::chrono::milliseconds(5), poll_again); };
    poll_again();
    loop.run_until([&] { return is_overdue || condition(); });
    if (is_overdue) throw std::runtime_error(fmt::format("{}:{} waited in vain", where.file_name(), where.line()));
  }

  // Listens on a free port until the test ends.
  net::Address listen(std::function<void(net::StreamPtr)> on_connection) {
    listeners_.push_back(net::Listener::open(loop, {"127.0.0.1", 0}).value());
    listeners_.back()->accept(std::move(on_connection));
    return listeners_.back()->address();
  }

  net::StreamPtr dial(const net::Address& address) {
    net::StreamPtr stream;
    net::connect(loop, address, [&](const Result<net::StreamPtr>& connected) { stream = connected.value(); });
    await([&] { return stream != nullptr; });
    return stream;
  }

  static std::shared_ptr<RawPeer> raw_peer(net::StreamPtr stream) {
    auto peer = std::make_shared<RawPeer>();
    peer->stream = std::move(stream);
    peer->keep_reading();
    return peer;
  }

  void send(const RawPeer& peer, const std::string& bytes) {
    bool is_done = false;
    peer.stream->write(bytes, [&](const Result<std::size_t>& /*unused*/) { is_done = true; });
    await([&] { return is_done; });
  }

  // Opens a connection, and sends these bytes on it.
  std::shared_ptr<RawPeer> call(const net::Address& address, const std::string& bytes) {
    auto peer = raw_peer(dial(address));
    send(*peer, bytes);
    return peer;
  }

  // Returns all that the peer has received once the other side has closed the connection.
  std::string read_to_end(const std::shared_ptr<RawPeer>& peer,
                          std::source_location where = std::source_location::current()) {
    await([&] { return peer->is_closed; }, where);
    return peer->received;
  }

  net::Loop loop;

 private:
  std::vector<std::unique_ptr<net::Listener>> listeners_;
};

}  // namespace inspan
