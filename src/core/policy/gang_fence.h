// The node's side of a gang's fence, which freezes a job within seconds of its losing both the server and a peer. That
// lets the server replace the job long before its lease is over. core/control/recovery/gang_fence.h has the server's
// side. All times here are on the node's boot clock.
//
// Job 0 exchanges heartbeats with each other job. A heartbeat echoes the time in the last one that its sender received,
// so contact counts from a time on the receiver's own clock, and a late or repeated heartbeat stretches nothing.
//
// A job that has the server also vouches for its peers, which then need no lease of their own. So a cut between one
// node and the server stops nothing, however long it lasts.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/types/quantity.h"

namespace inspan {

inline constexpr Duration kGangHeartbeatInterval = std::chrono::milliseconds(500);
// How long a renewal from the server, or a heartbeat from a peer, counts as contact.
inline constexpr Duration kContactLength = std::chrono::seconds(5);
// A supervisor whose job has no contact with the server must show its agent this often that it is not stuck.
inline constexpr Duration kSupervisorPatience = std::chrono::milliseconds(2500);
// A job is surely frozen this long after it last had the server and after a peer has left it.
inline constexpr Duration kFenceWait = kContactLength + kSupervisorPatience + std::chrono::milliseconds(1500);

struct GangHeartbeat {
  Duration sent_at{};
  Duration echo{};     // The `sent_at` of the latest heartbeat that the sender has from the receiver, or 0.
  Duration vouches{};  // For how much longer some job of the gang has contact with the server.
};

class GangFence {
 public:
  GangFence(int rank, int size, Duration now) : began_at_(now) {
    for (int peer = 0; peer < size; ++peer) {
      if ((peer == 0) != (rank == 0)) peers_[peer];
    }
  }

  // Returns the ranks with which this job exchanges heartbeats.
  std::vector<int> peers() const {
    std::vector<int> ranks;
    ranks.reserve(peers_.size());
    for (const auto& [rank, peer] : peers_) ranks.push_back(rank);
    return ranks;
  }

  void on_server_contact(Duration until) { server_until_ = std::max(server_until_, until); }
  bool has_server(Duration now) const { return now < server_until_; }

  GangHeartbeat heartbeat_for(int rank, Duration now) const {
    return {now, peers_.at(rank).latest, std::max({server_until_, vouched_until_, now}) - now};
  }

  // Returns whether this is the peer's first heartbeat, or the first that echoes ours. It is then answered at once.
  bool on_heartbeat(int rank, const GangHeartbeat& heartbeat, Duration now) {
    const auto found = peers_.find(rank);
    if (found == peers_.end() || heartbeat.echo > now) return false;
    Peer& peer = found->second;
    const bool is_news = peer.latest == Duration() || (peer.answered == Duration() && heartbeat.echo > Duration());
    peer.latest = std::max(peer.latest, heartbeat.sent_at);
    peer.answered = std::max(peer.answered, heartbeat.echo);
    if (heartbeat.vouches > Duration())
      vouched_until_ = std::max(vouched_until_, heartbeat.echo + std::min(heartbeat.vouches, kContactLength));
    return is_news;
  }

  // Returns the peers that have not answered for a while, which the server is told.
  std::vector<int> unreachable(Duration now) const {
    std::vector<int> ranks;
    for (const auto& [rank, peer] : peers_) {
      if (now - std::max(peer.answered, began_at_) >= kContactLength - 2 * kGangHeartbeatInterval)
        ranks.push_back(rank);
    }
    return ranks;
  }

  // Returns until when the job may run without further news, given the end of its own lease.
  Duration runs_until(Duration lease_end) const {
    Duration peers_until = Duration::max();
    for (const auto& [rank, peer] : peers_)
      peers_until = std::min(peers_until, peer.answered == Duration() ? Duration() : peer.answered + kContactLength);
    return std::min(std::max(server_until_, peers_until), std::max(lease_end, vouched_until_));
  }

 private:
  struct Peer {
    Duration latest{};    // The time in the peer's latest heartbeat, on the peer's clock.
    Duration answered{};  // When we sent the latest heartbeat that the peer has echoed.
  };

  Duration began_at_;
  Duration server_until_{};
  Duration vouched_until_{};
  std::map<int, Peer> peers_;
};

}  // namespace inspan
