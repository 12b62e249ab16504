// The agent's half of attempt/snapshot_exchange.h. It fetches the saved files that supervisors ask for, and delivers
// the snapshots that they take.
//
// The server hears of a snapshot only once it has all of its content, so a report never names half a snapshot.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/attempt/local_attempt.h"
#include "agent/attempt/snapshot_exchange.h"
#include "agent/disk/blocking_queue.h"
#include "agent/link/transfers.h"
#include "base/os/system.h"

namespace inspan::agent {

// The Agent owns it, and it runs on the event loop.
class SnapshotCourier {
 public:
  // `on_change` is called when `amend` would give another result, or when the attempt is no longer busy.
  SnapshotCourier(Transfers& transfers, BlockingQueue& disk, std::function<void(const AttemptKey&)> on_change)
      : transfers_(transfers), disk_(disk), on_change_(std::move(on_change)) {}

  // Starts whichever transfer the attempt's progress calls for.
  void on_attempt_changed(const LocalAttempt& attempt);

  // Has the server confirm each running job's latest snapshot before that is reported again, since the server may have
  // been restored from a backup. Call it before the hello.
  void on_connected();

  // Turns a supervisor's progress into what the server is to be told.
  void amend(const AttemptKey& key, Progress& progress) const;

  // Returns whether a snapshot of the attempt is on its way.
  bool is_busy(const AttemptKey& key) const;

  // Notes why deliveries are stuck, and gives up those of ended attempts. Call it once a second. Without a server
  // nothing is given up, since no next attempt could start either.
  void tick(bool has_server);

  void forget(const AttemptKey& key);

 private:
  struct Tracked {
    attempt::SnapshotPaths paths;
    bool is_relaying = false;
    bool has_new_requests = false;
    std::optional<Snapshot> latest;     // The supervisor's latest snapshot.
    std::optional<Snapshot> delivered;  // The latest that the server has.
    std::optional<Snapshot> sending;
    std::optional<Snapshot> refused;
    std::string problem;
    bool has_ended = false;
    std::optional<os::Steady::time_point> stuck_since;
  };

  void relay(const AttemptKey& key, Tracked& tracked);
  void send_latest(const AttemptKey& key, Tracked& tracked);
  void on_sent(const AttemptKey& key, const Result<>& sent);

  Transfers& transfers_;
  BlockingQueue& disk_;
  std::function<void(const AttemptKey&)> on_change_;
  std::map<AttemptKey, Tracked> tracked_;
};

}  // namespace inspan::agent
