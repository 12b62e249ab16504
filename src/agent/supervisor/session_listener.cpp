#include "agent/supervisor/session_listener.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

#include "protocol/session/proof.h"
#include "protocol/session/recording.h"
#include "protocol/session/sockets.h"
#include "protocol/session/wire.h"

namespace inspan::supervisor {
namespace {

// The oldest pending peer makes room for a new one, so silent connections cannot keep a real peer out. One poll accepts
// far fewer than the limit, so a peer is read several times before it can become the oldest.
constexpr std::size_t kMaxPendingPeers = 256;
constexpr int kMaxAcceptsPerPoll = 16;

// Sends a few bytes without blocking. A new connection always has room for them.
bool send_now(const os::Fd& socket, std::string_view bytes) {
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(bytes);
}

void start_session(const os::Fd& socket, attempt::Runtime& runtime, const os::Fd& log = os::Fd()) {
  os::Fd copy =
      log ? session::attach_log(socket, log).value_or(os::Fd()) : os::Fd(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  const Result<> served = copy ? runtime.start_helper(job_process::JobHelper::session, std::move(copy))
                               : Result<>(os::system_failure("open", "a session"));
  if (!served) send_now(socket, session::frame(session::Kind::failure, served.error().message));
}

Result<os::Fd> listen_for_peers(const attempt::Gang& gang) {
  if (gang.secret.empty() || gang.rank < 0 || gang.rank >= std::ssize(gang.peers)) return os::Fd();
  const api::Peer& own = gang.peers[gang.rank];
  return own.port == 0 ? os::Fd() : session::listen_tcp(own.address, own.port);
}

}  // namespace

Result<SessionListener> SessionListener::open(const attempt::Folder& folder, const attempt::Job& job) {
  attempt::Gang gang = job.gang.value_or(attempt::Gang());
  INSPAN_TRY(for_agent, session::listen_unix(folder.session_socket()));
  INSPAN_TRY(for_peers, listen_for_peers(gang));
  INSPAN_TRY(log, job.terminal ? session::make_log_pipe() : os::Pipe());
  SessionListener sessions(std::move(for_agent), std::move(for_peers), std::move(gang));
  sessions.terminal_log = std::move(log);
  return sessions;
}

void SessionListener::add_poll_fds(std::vector<pollfd>& watched) const {
  watched.push_back({for_agent_.get(), POLLIN, 0});
  if (for_peers_) watched.push_back({for_peers_.get(), POLLIN, 0});
  for (const PendingPeer& caller : pending_peers_) watched.push_back({caller.socket.get(), POLLIN, 0});
}

void SessionListener::handle_events(const std::vector<pollfd>& watched, attempt::Runtime& runtime) {
  const auto ready = [&](const os::Fd& socket) {
    const auto found = std::ranges::find(watched, socket.get(), &pollfd::fd);
    return socket && found != watched.end() && found->revents != 0;
  };
  for (PendingPeer& caller : pending_peers_) {
    if (ready(caller.socket) && !authenticate(caller, runtime)) caller.socket.close();
  }
  std::erase_if(pending_peers_, [](const PendingPeer& caller) { return !caller.socket; });

  for (int taken = 0; ready(for_agent_) && taken < kMaxAcceptsPerPoll; ++taken) {
    const os::Fd socket = session::accept_from(for_agent_);
    if (!socket) break;
    start_session(socket, runtime, terminal_log.write);
  }
  for (int taken = 0; ready(for_peers_) && taken < kMaxAcceptsPerPoll; ++taken) {
    PendingPeer caller{session::accept_from(for_peers_), session::make_nonce()};
    if (!caller.socket) break;
    if (send_now(caller.socket, caller.nonce)) pending_peers_.push_back(std::move(caller));
    if (pending_peers_.size() > kMaxPendingPeers) pending_peers_.erase(pending_peers_.begin());
  }
}

bool SessionListener::authenticate(PendingPeer& caller, attempt::Runtime& runtime) const {
  std::string piece(session::kNonceSize + session::kProofSize - caller.received.size(), '\0');
  const ssize_t count = ::recv(caller.socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
  if (count <= 0) return session::would_block(count);
  caller.received.append(piece, 0, count);
  if (count < std::ssize(piece)) return true;

  const session::Challenge challenge{gang_.rank, caller.nonce, caller.received.substr(0, session::kNonceSize)};
  if (!session::constant_time_equals(caller.received.substr(session::kNonceSize),
                                     session::proof(session::Prover::caller, gang_.secret, challenge))) {
    send_now(caller.socket, session::refusal());
  } else if (send_now(caller.socket, session::proof(session::Prover::supervisor, gang_.secret, challenge))) {
    start_session(caller.socket, runtime);
  }
  return false;
}

}  // namespace inspan::supervisor
