// Accepts sessions into a running job, such as `exec` or a forwarded port: from its agent on a Unix socket, and from
// the other jobs of its run over TCP.
#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "agent/attempt/runtime.h"
#include "base/os/process.h"

namespace inspan::supervisor {

// The listening sockets of one job. Each accepted connection is served by a new helper process in the job. A peer must
// first pass a challenge-response handshake on the gang's secret.
class SessionListener {
 public:
  // Opens the sockets. Call it before the job starts; a peer that connects early waits.
  static Result<SessionListener> open(const attempt::Folder& folder, const attempt::Job& job);

  void add_poll_fds(std::vector<pollfd>& watched) const;

  // Accepts and authenticates connections, given the results of poll(). It never blocks.
  void handle_events(const std::vector<pollfd>& watched, attempt::Runtime& runtime);

  // In a run on a terminal, this pipe carries the command's output in place of the job's standard output.
  os::Pipe terminal_log;

 private:
  // A peer that has connected and has not yet proved that it knows the gang's secret.
  struct PendingPeer {
    os::Fd socket;
    std::string nonce;
    std::string received;
  };

  SessionListener(os::Fd for_agent, os::Fd for_peers, attempt::Gang gang)
      : for_agent_(std::move(for_agent)), for_peers_(std::move(for_peers)), gang_(std::move(gang)) {}

  // Reads more of the peer's proof, and starts its session if the proof is complete and valid. Returns whether more
  // bytes are awaited.
  bool authenticate(PendingPeer& caller, attempt::Runtime& runtime) const;

  os::Fd for_agent_;  // The session socket, in a folder that only the agent's account can enter.
  os::Fd for_peers_;  // The TCP socket, which a run of one job does not have.
  attempt::Gang gang_;
  std::vector<PendingPeer> pending_peers_;  // The oldest comes first.
};

}  // namespace inspan::supervisor
