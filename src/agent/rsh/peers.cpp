#include "agent/rsh/peers.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <ranges>
#include <thread>

#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/session/proof.h"
#include "protocol/session/sockets.h"

namespace inspan::rsh {
namespace {

using namespace std::chrono_literals;
using SteadyTime = os::Steady::time_point;

constexpr Duration kPeerStartTimeout = 30min;  // The peer may be pulling an image.
constexpr Duration kSilentWaiting = 15s;
constexpr Duration kConnectTimeout = 10s;

struct Peer {
  int rank = 0;
  std::string address;
  int port = 0;
};

Result<Peer> find_peer(std::string_view lines, const std::string& host) {
  std::vector<std::string> addresses;
  for (const auto each : std::views::split(lines, '\n')) {
    const std::string_view line(each.begin(), each.end());
    const std::size_t colon = line.rfind(':');
    if (colon == std::string_view::npos) continue;
    Peer peer{static_cast<int>(addresses.size()), std::string(line.substr(0, colon))};
    std::erase_if(peer.address, [](char letter) { return letter == '[' || letter == ']'; });
    std::from_chars(line.data() + colon + 1, line.data() + line.size(), peer.port);
    if (host == peer.address || host == std::to_string(peer.rank)) return peer;
    addresses.push_back(peer.address);
  }
  return fail(ErrorKind::not_found, "'{}' is neither the address nor the rank of a job of this run, which is on {}",
              printable(host), listed(addresses));
}

Result<std::string> receive(const os::Fd& socket, std::size_t size, SteadyTime deadline) {
  std::string bytes(size, '\0');
  for (std::size_t got = 0; got < size;) {
    if (!session::ready_within(socket, POLLIN, std::chrono::ceil<Duration>(deadline - os::Steady::now()))) {
      return fail(ErrorKind::unavailable, "no answer");
    }
    const ssize_t count = ::recv(socket.get(), bytes.data() + got, size - got, 0);
    if (count <= 0 && !session::would_block(count)) return fail(ErrorKind::unavailable, "connection closed");
    got += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

// Connects to the peer's supervisor. Each side proves, by challenge and response, that it knows the gang's secret.
Result<os::Fd> connect_and_authenticate(const Peer& peer, const std::string& secret, SteadyTime deadline) {
  INSPAN_TRY(socket, session::connect_to(peer.address, peer.port, kConnectTimeout));
  INSPAN_TRY(nonce, receive(socket, session::kNonceSize, deadline));
  const session::Challenge challenge{peer.rank, nonce, session::make_nonce()};
  const std::string ours = challenge.callers_nonce + session::proof(session::Prover::caller, secret, challenge);
  ::send(socket.get(), ours.data(), ours.size(), MSG_NOSIGNAL);  // A failure here shows as a missing answer.
  INSPAN_TRY(theirs, receive(socket, session::kProofSize, deadline));
  if (theirs == session::refusal()) {
    return fail(ErrorKind::unauthorized, "job {} on {} does not accept INSPAN_PEER_SECRET", peer.rank, peer.address);
  }
  if (!session::constant_time_equals(theirs, session::proof(session::Prover::supervisor, secret, challenge))) {
    return fail(ErrorKind::unauthorized, "what answers on port {} of {} is not a job of this run", peer.port,
                peer.address);
  }
  return std::move(socket);
}

}  // namespace

Result<os::Fd> connect_to_peer(const std::string& host) {
  const std::optional<std::string> peers = os::variable("INSPAN_PEERS");
  const std::optional<std::string> secret = os::variable("INSPAN_PEER_SECRET");
  if (!peers || !secret) {
    return fail(ErrorKind::invalid,
                "this works only in a run on several nodes, with INSPAN_PEERS and INSPAN_PEER_SECRET set");
  }
  INSPAN_TRY(peer, find_peer(*peers, host));
  const SteadyTime began = os::Steady::now();
  bool said_so = false;
  for (Duration pause = 20ms;; pause = std::min<Duration>(pause * 2, 1s)) {
    Result<os::Fd> socket = connect_and_authenticate(peer, *secret, began + kPeerStartTimeout);
    if (socket || socket.error().kind != ErrorKind::unavailable) return socket;
    const std::string who = fmt::format("job {} on port {} of {}", peer.rank, peer.port, peer.address);
    const auto waited = os::Steady::now() - began;
    if (waited >= kPeerStartTimeout) {
      return fail(ErrorKind::unavailable, "{} has not answered for {} ({})", who, to_text(kPeerStartTimeout),
                  socket.error().message);
    }
    if (waited >= kSilentWaiting && !std::exchange(said_so, true)) {
      fmt::print(stderr, "inspan-rsh: waiting for {} ({}); it must be running, and no firewall in the way\n", who,
                 socket.error().message);
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace inspan::rsh
