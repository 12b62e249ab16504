#include "agent/supervisor/gang_heartbeats.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <sstream>

#include "base/os/digest.h"
#include "protocol/session/proof.h"

namespace inspan::supervisor {
namespace {

constexpr std::size_t kMaxHeartbeatSize = 256;
constexpr int kMaxDatagramsPerRead = 1024;
// Job 0 hears from every other job, and may be busy for a moment. The kernel grants as much of this as it allows.
constexpr int kHeartbeatBufferSize = 4 << 20;

using UdpAddress = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

// Returns null unless the address is an IP address. No name is looked up.
UdpAddress udp_address(const std::string& address, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const bool is_valid = ::getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) == 0;
  return {is_valid ? found : nullptr, ::freeaddrinfo};
}

os::Fd udp_socket(const addrinfo& address) {
  return os::Fd(::socket(address.ai_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Result<os::Fd> bind_udp(const std::string& address, int port) {
  const UdpAddress own = udp_address(address, port);
  if (!own) return fail(ErrorKind::failed, "the node's address '{}' is not an IP address", address);
  os::Fd socket = udp_socket(*own);
  if (socket && ::bind(socket.get(), own->ai_addr, own->ai_addrlen) == 0) return socket;
  // Behind NAT, the node does not itself have the address at which its peers reach it.
  const std::string everywhere = own->ai_family == AF_INET ? "0.0.0.0" : "::";
  if (errno == EADDRNOTAVAIL && address != everywhere) return bind_udp(everywhere, port);
  return os::system_failure("listen on UDP port", std::to_string(port));
}

std::string heartbeat_signature(const std::string& secret, int receiver, std::string_view text) {
  return os::hmac_hex(secret, fmt::format("heartbeat {} {}", receiver, text));
}

}  // namespace

std::string encode_heartbeat(const attempt::Gang& gang, int receiver, const GangHeartbeat& heartbeat) {
  const std::string text = fmt::format("{} {} {} {} ", gang.rank, heartbeat.sent_at.count(), heartbeat.echo.count(),
                                       heartbeat.vouches.count());
  return text + heartbeat_signature(gang.secret, receiver, text);
}

std::optional<ReceivedHeartbeat> decode_heartbeat(const attempt::Gang& gang, std::string_view datagram) {
  if (datagram.size() <= session::kProofSize) return std::nullopt;
  const std::string_view text = datagram.substr(0, datagram.size() - session::kProofSize);
  if (!session::constant_time_equals(datagram.substr(text.size()), heartbeat_signature(gang.secret, gang.rank, text)))
    return std::nullopt;
  int sender = 0;
  Duration::rep sent_at = 0;
  Duration::rep echo = 0;
  Duration::rep vouches = 0;
  if (std::istringstream fields{std::string(text)}; !(fields >> sender >> sent_at >> echo >> vouches))
    return std::nullopt;
  return ReceivedHeartbeat{sender, {Duration(sent_at), Duration(echo), Duration(vouches)}};
}

Result<GangHeartbeats> GangHeartbeats::open(const attempt::Gang& gang) {
  const api::Peer& own = gang.peers.at(gang.rank);
  if (own.port == 0 || gang.secret.empty()) return fail(ErrorKind::failed, "it has no port for its peers");
  INSPAN_TRY(socket, bind_udp(own.address, own.port));
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &kHeartbeatBufferSize, sizeof kHeartbeatBufferSize);
  return GangHeartbeats(gang, std::move(socket));
}

std::vector<ReceivedHeartbeat> GangHeartbeats::receive() const {
  std::vector<ReceivedHeartbeat> received;
  std::array<char, kMaxHeartbeatSize> buffer{};
  for (int count = 0; count < kMaxDatagramsPerRead; ++count) {
    const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) break;
    if (const auto heartbeat = decode_heartbeat(gang_, std::string_view(buffer.data(), size)))
      received.push_back(*heartbeat);
  }
  return received;
}

void GangHeartbeats::send(int receiver, const GangHeartbeat& heartbeat) const {
  const api::Peer& peer = gang_.peers.at(receiver);
  const std::string datagram = encode_heartbeat(gang_, receiver, heartbeat);
  const UdpAddress to = udp_address(peer.address, peer.port);
  if (!to) return;
  // Nodes that have both IPv4 and IPv6 may each go by a different one. Any socket can send, since an answer goes to the
  // sender's listed address.
  const api::Peer& own = gang_.peers.at(gang_.rank);
  const os::Fd other = to->ai_family == udp_address(own.address, own.port)->ai_family ? os::Fd() : udp_socket(*to);
  ::sendto((other ? other : socket_).get(), datagram.data(), datagram.size(), 0, to->ai_addr, to->ai_addrlen);
}

}  // namespace inspan::supervisor
