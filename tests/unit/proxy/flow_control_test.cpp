// Tests the job's real end of a tunnel, with a service that accepts connections but reads nothing until it is told to.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include <gtest/gtest.h>

#include "protocol/session/sockets.h"
#include "protocol/session/streams.h"

namespace inspan::session {
namespace {

constexpr Duration kPatience = std::chrono::minutes(1);

class TunnelWindows : public testing::Test {
 protected:
  void SetUp() override {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    ASSERT_EQ(::getsockname(service.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
    job = std::thread([this, port = ntohs(address.sin_port)] { serve_tunnel(std::move(ends.second), port, os::Fd()); });
  }

  void TearDown() override {
    ends.first.close();
    if (job.joinable()) job.join();
  }

  // Sends a message as the caller. Returns false if the job's end has hung up.
  bool send(const TunnelMessage& message) const {
    std::string bytes;
    append_tunnel_message(bytes, message);
    for (std::string_view rest = bytes; !rest.empty();) {
      EXPECT_TRUE(ready_within(ends.first, POLLOUT, kPatience));
      const ssize_t count = ::send(ends.first.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (count < 0) return false;
      rest.remove_prefix(count);
    }
    return true;
  }

  const std::string window = std::string(kStreamWindow, 'x');
  os::Fd service = listen_tcp("127.0.0.1", 0).value();
  std::pair<os::Fd, os::Fd> ends = socket_pair().value();
  std::thread job;
};

TEST_F(TunnelWindows, ACallerMayFillTheWindowToItsLastByte) {
  ASSERT_TRUE(send({StreamSignal::open, 1}));
  ASSERT_TRUE(send({StreamSignal::data, 1, std::string_view(window).substr(1)}));
  ASSERT_TRUE(send({StreamSignal::data, 1, "x"}));
  ASSERT_TRUE(ready_within(service, POLLIN, kPatience));
  const os::Fd connection = accept_from(service);
  std::array<char, 4096> buffer{};
  for (std::size_t received = 0; received < kStreamWindow;) {
    ASSERT_TRUE(ready_within(connection, POLLIN, kPatience));
    const ssize_t count = ::recv(connection.get(), buffer.data(), buffer.size(), 0);
    ASSERT_GT(count, 0);
    received += count;
  }
}

TEST_F(TunnelWindows, ACallerThatIgnoresTheWindowLosesItsTunnel) {
  constexpr int kFarMoreThanTheKernelBuffers = 512;
  ASSERT_TRUE(send({StreamSignal::open, 1}));
  int windows = 0;
  while (windows < kFarMoreThanTheKernelBuffers && send({StreamSignal::data, 1, window})) ++windows;
  EXPECT_LT(windows, kFarMoreThanTheKernelBuffers);
}

}  // namespace
}  // namespace inspan::session
