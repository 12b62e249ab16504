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
constexpr std::size_t kMostUnproven = 256;
constexpr int kMostPerTurn = 16;

// Sends a few bytes without blocking. A new connection always has room for them.
bool say(const os::Fd& socket, std::string_view bytes) {
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(bytes);
}

void let_in(const os::Fd& socket, attempt::Runtime& runtime, const os::Fd& log = os::Fd()) {
  os::Fd copy =
      log ? session::with_log(socket, log).value_or(os::Fd()) : os::Fd(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  const Result<> served = copy ? runtime.run_errand(job_process::Errand::session, std::move(copy))
                               : Result<>(os::system_failure("open", "a session"));
  if (!served) say(socket, session::frame(session::Kind::failure, served.error().message));
}

Result<os::Fd> listen_for_peers(const attempt::Gang& gang) {
  if (gang.secret.empty() || gang.rank < 0 || gang.rank >= std::ssize(gang.peers)) return os::Fd();
  const api::Peer& own = gang.peers[gang.rank];
  return own.port == 0 ? os::Fd() : session::listen_on(own.address, own.port);
}

}  // namespace

Result<Doors> Doors::open(const attempt::Folder& folder, const attempt::Job& job) {
  attempt::Gang gang = job.gang.value_or(attempt::Gang());
  INSPAN_TRY(for_agent, session::listen_at(folder.door()));
  INSPAN_TRY(for_peers, listen_for_peers(gang));
  INSPAN_TRY(log, job.terminal ? session::make_log_pipe() : os::Pipe());
  Doors doors(std::move(for_agent), std::move(for_peers), std::move(gang));
  doors.terminal_log = std::move(log);
  return doors;
}

void Doors::add_to(std::vector<pollfd>& watched) const {
  watched.push_back({for_agent_.get(), POLLIN, 0});
  if (for_peers_) watched.push_back({for_peers_.get(), POLLIN, 0});
  for (const Unproven& caller : unproven_) watched.push_back({caller.socket.get(), POLLIN, 0});
}

void Doors::answer(const std::vector<pollfd>& watched, attempt::Runtime& runtime) {
  const auto ready = [&](const os::Fd& socket) {
    const auto found = std::ranges::find(watched, socket.get(), &pollfd::fd);
    return socket && found != watched.end() && found->revents != 0;
  };
  for (Unproven& caller : unproven_) {
    if (ready(caller.socket) && !hear(caller, runtime)) caller.socket.close();
  }
  std::erase_if(unproven_, [](const Unproven& caller) { return !caller.socket; });

  for (int taken = 0; ready(for_agent_) && taken < kMostPerTurn; ++taken) {
    const os::Fd socket = session::accept_from(for_agent_);
    if (!socket) break;
    let_in(socket, runtime, terminal_log.write);
  }
  for (int taken = 0; ready(for_peers_) && taken < kMostPerTurn; ++taken) {
    Unproven caller{session::accept_from(for_peers_), session::make_nonce()};
    if (!caller.socket) break;
    if (say(caller.socket, caller.nonce)) unproven_.push_back(std::move(caller));
    if (unproven_.size() > kMostUnproven) unproven_.erase(unproven_.begin());
  }
}

bool Doors::hear(Unproven& caller, attempt::Runtime& runtime) const {
  std::string piece(session::kNonceSize + session::kProofSize - caller.heard.size(), '\0');
  const ssize_t count = ::recv(caller.socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
  if (count <= 0) return session::must_wait(count);
  caller.heard.append(piece, 0, count);
  if (count < std::ssize(piece)) return true;

  const session::Challenge challenge{gang_.rank, caller.nonce, caller.heard.substr(0, session::kNonceSize)};
  if (!session::proves(caller.heard.substr(session::kNonceSize),
                       session::proof(session::Prover::caller, gang_.secret, challenge))) {
    say(caller.socket, session::refusal());
  } else if (say(caller.socket, session::proof(session::Prover::supervisor, gang_.secret, challenge))) {
    let_in(caller.socket, runtime);
  }
  return false;
}

}  // namespace inspan::supervisor
