// A fenced job's place in its gang: whom it is in contact with, and so until when it may run. It joins the policy in
// core/policy/gang_fence.h to the socket in gang_heartbeats.h.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"
#include "agent/supervisor/gang_heartbeats.h"
#include "core/policy/gang_fence.h"

namespace inspan::supervisor {

// The LeaseEnforcer owns this. All times are on the boot clock.
class GangMember {
 public:
  // A job whose socket cannot be opened has no contact with its peers, and so runs only while it has the server.
  GangMember(const attempt::Gang& gang, Duration now);

  // Returns until when the job may run. Once `note_time` has seen that time pass, the job may have been replaced. This
  // then returns 0, whatever the peers say, until there is contact with a server that thaws.
  Duration runs_until(Duration lease_end) const { return is_cut_off_ ? Duration() : fence_.runs_until(lease_end); }

  // Call this before passing on any news, so that late news cannot hide a gap in the job's contact.
  void note_time(Duration lease_end, Duration now) { is_cut_off_ = now >= runs_until(lease_end); }

  void on_server_contact(Duration until, bool thaws, Duration now);

  // Reads the peers' heartbeats and sends those that are due. Call it when `poll_fd` is readable, and at `next_round`.
  void exchange_heartbeats(Duration now);
  int poll_fd() const { return heartbeats_ ? heartbeats_->poll_fd() : -1; }
  Duration next_round() const { return heartbeats_ && !is_cut_off_ ? next_round_ : Duration::max(); }

  // Ends the heartbeats for good.
  void leave() { heartbeats_.reset(); }

  std::vector<int> unreachable(Duration now) const { return fence_.unreachable(now); }

  // Returns a notice for the job's user if heartbeats have never got through, and otherwise an empty string.
  std::string problem(Duration now) const;

 private:
  std::vector<api::Peer> peers_;
  GangFence fence_;
  std::optional<GangHeartbeats> heartbeats_;
  std::string socket_error_;
  bool is_cut_off_ = true;
  Duration next_round_{};
  std::optional<Duration> first_round_;
  std::set<int> strangers_;  // The peers that have never answered.
  int own_port_;
};

}  // namespace inspan::supervisor
