// Carries a fenced job's heartbeats to and from its peers. core/policy/gang_fence.h says what they mean.
//
// A heartbeat is one UDP datagram, sent to the number of the receiver's peer port. It holds the sender's rank and the
// three times, in decimal, and then an HMAC of those and of the receiver's rank, keyed with the gang's secret. The
// secret is new for each attempt, so a heartbeat is of use only to the one job for which it was made.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/attempt/folder.h"
#include "base/os/file.h"
#include "core/policy/gang_fence.h"

namespace inspan::supervisor {

struct ReceivedHeartbeat {
  int sender = 0;
  GangHeartbeat heartbeat;
};

std::string encode_heartbeat(const attempt::Gang& gang, int receiver, const GangHeartbeat& heartbeat);

// Returns nothing unless the datagram is a heartbeat that a job of this gang made for this job.
std::optional<ReceivedHeartbeat> decode_heartbeat(const attempt::Gang& gang, std::string_view datagram);

// One job's socket for heartbeats. No call blocks.
class GangHeartbeats {
 public:
  static Result<GangHeartbeats> open(const attempt::Gang& gang);

  int poll_fd() const { return socket_.get(); }

  // Returns the heartbeats that have arrived. A flood of datagrams takes several calls to read.
  std::vector<ReceivedHeartbeat> receive() const;

  // A heartbeat that cannot be sent counts as lost.
  void send(int receiver, const GangHeartbeat& heartbeat) const;

 private:
  GangHeartbeats(attempt::Gang gang, os::Fd socket) : gang_(std::move(gang)), socket_(std::move(socket)) {}

  attempt::Gang gang_;
  os::Fd socket_;
};

}  // namespace inspan::supervisor
