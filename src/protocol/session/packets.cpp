#include "protocol/session/packets.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace inspan::session {
namespace {

constexpr std::size_t kMaxDescriptors = 2;
constexpr std::size_t kMaxPacketBytes = 65536;

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

}  // namespace

Result<> send_packet(const os::Fd& socket, std::string text, const std::vector<int>& descriptors, int flags) {
  invariant(descriptors.size() <= kMaxDescriptors, "a packet has room for its descriptors");
  iovec content{text.data(), text.size()};
  Control control;
  msghdr packet{.msg_iov = &content, .msg_iovlen = 1};
  if (const std::size_t size = descriptors.size() * sizeof(int); size > 0) {
    const cmsghdr header{.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(control.bytes.data(), &header, sizeof header);
    std::memcpy(&control.bytes.at(CMSG_LEN(0)), descriptors.data(), size);
    packet.msg_control = control.bytes.data();
    packet.msg_controllen = CMSG_SPACE(size);
  }
  if (TEMP_FAILURE_RETRY(::sendmsg(socket.get(), &packet, flags | MSG_NOSIGNAL)) < 0) {
    return os::system_failure("write to", "a socket to the job");
  }
  return {};
}

Result<Packet> receive_packet(const os::Fd& socket) {
  Packet received{std::string(kMaxPacketBytes, '\0')};
  iovec content{received.message.data(), received.message.size()};
  Control control;
  msghdr packet{.msg_iov = &content,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = control.bytes.size()};
  const ssize_t count = TEMP_FAILURE_RETRY(::recvmsg(socket.get(), &packet, MSG_CMSG_CLOEXEC));
  if (const cmsghdr* header = count < 0 ? nullptr : CMSG_FIRSTHDR(&packet);
      header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t place = CMSG_LEN(0); place < header->cmsg_len; place += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, &control.bytes.at(place), sizeof fd);
      received.descriptors.emplace_back(fd);
    }
  }
  if (count <= 0) return fail(ErrorKind::unavailable, "the job has ended");
  received.message.resize(count);
  return received;
}

}  // namespace inspan::session
