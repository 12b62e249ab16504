// The agent's half of the agent protocol: which attempts exist on a node, and what the server's orders mean for them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/types/result.h"
#include "core/model/orders.h"

namespace inspan {

// Tracks what the node has and what the server has yet to hear of, drops orders that were already carried out, and
// numbers the reports. The class has no clock or I/O, so the agent and the simulation both run it. It is not
// thread-safe.
class AgentSync {
 public:
  // Records an attempt that was found on disk, or a change to an attempt.
  void on_progress(const AttemptKey& key, const Progress& progress);

  void on_conditions(const std::vector<GpuCondition>& gpus);
  const std::vector<GpuCondition>& conditions() const { return gpus_; }

  // Records a change to the hardware since the hello, which has the hardware in full.
  void on_hardware(Hardware hardware) { unreported_hardware_ = std::move(hardware); }

  void on_reset(const ResetProgress& progress);
  const std::optional<ResetProgress>& reset() const { return reset_; }

  void on_health(const NodeHealth& health);
  const NodeHealth& health() const { return health_; }

  // `on_trial` and `on_purged` record answers to orders. A new connection drops them, since the server repeats the
  // orders.
  void on_trial(TrialResult result) { trial_ = std::move(result); }
  void on_purged(RunId run) { purged_.push_back(run); }

  // Records a deleted folder. The removal is reported again on each new connection, until a connection has outlasted
  // its report by a minute.
  void on_removal(FolderRemoval removal);
  std::vector<FolderRemoval> unconfirmed_removals() const;

  // Begins a connection, and returns all the node's attempts for its hello.
  std::vector<AttemptReport> on_connected();

  // Returns the orders that must be carried out, without those that already have been. The caller must make a durable
  // record of an attempt before it starts it. An error means that a message went missing, and the caller must then
  // break the connection.
  Result<std::vector<Order>> on_orders(const Orders& orders);

  // Returns the next report, or nothing if the server has heard of every change.
  std::optional<Report> take_report();

  // Sets the time, from a monotonic clock. Call this before `on_orders`, and after anything may have changed.
  void update_clock(Duration now);
  std::optional<Duration> idle_since() const { return idle_since_; }
  // Carries the idle time over from before the agent's start.
  void restore_idle_since(Duration since) { idle_since_ = since; }
  std::optional<Duration> idle() const;

  void on_reclaimed();
  bool reclaimed() const { return reclaimed_; }

  // Returns whether the server has acknowledged the end of every attempt that ever ran here.
  bool is_settled() const { return attempts_.empty(); }

 private:
  struct PendingRemoval {
    FolderRemoval removal;
    std::optional<Duration> reported_at;
  };

  std::vector<FolderRemoval> take_removals();

  std::map<AttemptKey, Progress> attempts_;
  std::set<AttemptKey> unreported_;
  std::vector<GpuCondition> gpus_;
  bool gpus_unreported_ = false;
  std::optional<Hardware> unreported_hardware_;
  std::optional<ResetProgress> reset_;
  bool reset_unreported_ = false;
  NodeHealth health_;
  bool health_unreported_ = false;
  std::optional<TrialResult> trial_;
  std::vector<RunId> purged_;
  std::deque<PendingRemoval> removals_;
  Duration now_{};
  std::optional<Duration> idle_since_;
  bool reclaimed_ = false;
  bool has_changes_ = false;
  std::optional<bool> leaves_;
  std::int64_t orders_seen_ = 0;
  std::int64_t reports_sent_ = 0;
};

}  // namespace inspan
