// The agent's half of the protocol: which attempts exist on a node, and what the server's orders mean for them.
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

class AgentSync {
 public:
  // For an attempt found on disk, and for each change to one.
  void on_progress(const AttemptKey& key, const Progress& progress);

  void on_conditions(const std::vector<GpuCondition>& gpus);
  const std::vector<GpuCondition>& conditions() const { return gpus_; }

  // For a change since the hello, which has the hardware in full.
  void on_hardware(Hardware hardware) { unreported_hardware_ = std::move(hardware); }

  void on_reset(const ResetProgress& progress);
  const std::optional<ResetProgress>& reset() const { return reset_; }

  void on_health(const NodeHealth& health);
  const NodeHealth& health() const { return health_; }

  // These two answer orders, which the server repeats on a new connection.
  void on_trial(TrialResult result) { trial_ = std::move(result); }
  void on_purged(RunId run) { purged_.push_back(run); }

  // A removal is reported again on each new connection, until a connection has outlasted its report by a minute.
  void on_removal(FolderRemoval removal);
  std::vector<FolderRemoval> unconfirmed_removals() const;

  // Begins a connection, and gives the full set for its hello.
  std::vector<AttemptReport> on_connected();

  // Gives the orders that must be carried out, without those that already have been. The caller must make a lasting
  // record of an attempt before it starts it. An error means that a message went missing: break the connection.
  Result<std::vector<Order>> on_orders(const Orders& orders);

  std::optional<Report> take_report();

  // Gives it the time on a monotonic clock, before it is given orders and after anything may have changed.
  void keep_time(Duration now);
  std::optional<Duration> idle_since() const { return idle_since_; }
  void resume_idleness(Duration since) { idle_since_ = since; }  // from before the agent's start
  std::optional<Duration> idle() const;

  void on_reclaimed();
  bool reclaimed() const { return reclaimed_; }

  // Whether the server has all that ever ran here.
  bool is_settled() const { return attempts_.empty(); }

 private:
  struct Removal {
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
  std::deque<Removal> removals_;
  Duration now_{};
  std::optional<Duration> idle_since_;
  bool reclaimed_ = false;
  bool has_news_ = false;
  std::optional<bool> leaves_;
  std::int64_t orders_seen_ = 0;
  std::int64_t reports_sent_ = 0;
};

}  // namespace inspan
