// Holds a job to its lease: freezes the job when the lease expires, and thaws it when the server says that it is still
// wanted. This fencing keeps two attempts of a job from running at once. A gang's job can be held to its contact with
// its peers as well, as gang_member.h describes.
#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/freezer.h"
#include "agent/attempt/runtime.h"
#include "agent/supervisor/dead_mans_switch.h"
#include "agent/supervisor/gang_member.h"
#include "agent/supervisor/status_writer.h"
#include "core/policy/attempt_lease.h"

namespace inspan::supervisor {

// The supervisor's end of an attempt's lease. For an attempt without a lease, `open` is not called and the other
// methods do nothing.
class LeaseEnforcer {
 public:
  LeaseEnforcer(attempt::Runtime& runtime, StatusWriter& status_writer)
      : runtime_(runtime), status_writer_(status_writer) {}

  // Creates the `lease` FIFO, and wakes the agent to write to it. A fenced job also gets its socket for heartbeats.
  Result<> open(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job);

  // Notes that the job is stopping, so that it no longer keeps its peers running.
  void leave_gang();

  // Waits until the lease is valid or `stop_requested` returns true. A leased job starts only under a valid lease.
  Result<> wait_for_lease(const std::function<bool()>& stop_requested);

  // Reads the renewals that have arrived, and exchanges heartbeats. Read the agent's orders after this call and before
  // `enforce`, so that a job whose kill order came before a renewal is never thawed.
  void read_renewals();

  // Freezes or thaws the job, and returns how long the job has been frozen since the last call.
  Duration enforce();

  // Makes sure that the job's processes die with their supervisor. Call it at the job's start and then every second.
  void arm_dead_mans_switch();

  // Leaves the gang, stops enforcing the lease, and kills a frozen job without letting it run again. Call it before any
  // other kill, and when the job has ended.
  void stop_enforcing();

  bool is_frozen() const { return frozen_since_.has_value(); }

  // Returns whether the attempt's folder has been deleted, so that no agent can ever renew the lease.
  bool is_orphaned() const;

  void add_poll_fds(std::vector<pollfd>& watched) const;

 private:
  attempt::FreezeTarget job() const;
  Duration runs_until() const;
  void report_on_peers(Duration now);
  void add_freeze_notice();
  void replace_notice(std::string& shown, std::string text);

  attempt::Runtime& runtime_;
  StatusWriter& status_writer_;
  os::Fd pipe_;
  os::Fd alarm_;  // A timerfd on the boot clock, so that it fires as soon as a suspended machine wakes.
  AttemptLease lease_;
  std::optional<GangMember> gang_;  // Set for a fenced job.
  bool last_renewal_thaws_ = false;
  DeadMansSwitch switch_;
  bool has_lapsed_ = false;               // Whether the agent may have frozen the job since the last `enforce`.
  std::optional<Duration> frozen_since_;  // While the job is frozen, the time of the last `enforce`.
  Duration total_frozen_{};
  std::string freeze_notice_;
  std::string peers_notice_;
};

}  // namespace inspan::supervisor
