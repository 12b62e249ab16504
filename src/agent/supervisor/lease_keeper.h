// Keeps a job to its lease: freezes it when the lease ends, and thaws it when the server says that it is still wanted.
// For an attempt without a lease it does nothing.
#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/freezer.h"
#include "agent/attempt/runtime.h"
#include "agent/supervisor/dead_mans_switch.h"
#include "agent/supervisor/journal.h"
#include "core/policy/attempt_lease.h"

namespace inspan::supervisor {

class LeaseKeeper {
 public:
  LeaseKeeper(attempt::Runtime& runtime, Journal& journal) : runtime_(runtime), journal_(journal) {}

  // Makes the FIFO, and wakes the agent to write to it.
  Result<> open(const attempt::Folder& folder);

  // A job starts only under a lease. This waits for one, or until `stop_asked` is true.
  Result<> await(const std::function<bool()>& stop_asked);

  // Reads the renewals that have come. Read the agent's orders after this and before `enforce`, so that a job that was
  // ordered killed ahead of a renewal is never thawed.
  void listen();

  // Freezes or thaws the job. Gives the time for which it has stood still since the last call.
  Duration enforce();

  // At the job's start and then every second: sees to it that its processes die with their supervisor.
  void tie_to_supervisor();

  // Kills a frozen job where it stands. Call it before any other kill, and when the job has ended.
  void release();

  bool is_frozen() const { return frozen_since_.has_value(); }

  // Whether the attempt's folder has been deleted, so that no agent can ever renew the lease.
  bool is_orphaned() const;

  void add_to(std::vector<pollfd>& watched) const;

 private:
  attempt::Freezable job() const;
  void note_freeze();

  attempt::Runtime& runtime_;
  Journal& journal_;
  os::Fd pipe_;
  os::Fd alarm_;  // on the boot clock, so that it rings as soon as a suspended machine wakes
  AttemptLease lease_;
  DeadMansSwitch switch_;
  bool has_lapsed_ = false;               // since the last `enforce`
  std::optional<Duration> frozen_since_;  // or since the last `enforce`
  Duration frozen_in_all_{};
  std::string notice_;
};

}  // namespace inspan::supervisor
