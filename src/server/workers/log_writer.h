// The thread that writes the server's copy of every log. A log that cannot be written holds up no other.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/os/mailbox.h"
#include "base/os/system.h"
#include "protocol/api/link.h"
#include "server/engine/engine.h"
#include "server/engine/server_status.h"
#include "server/engine/waiters.h"
#include "server/store/store.h"
#include "server/workers/disk_budget.h"

namespace inspan::server {

// Writes the pieces of logs that agents send, in groups, and acknowledges them. Any thread may
// call it.
class LogWriter {
 public:
  struct Delivery {
    std::string node;
    api::LogPieceHeader piece;
    std::string bytes;
    // Is called on the writer's thread, with the acknowledgement for the agent. Bytes that are stored are on disk by
    // then.
    std::function<void(api::LogAck)> stored;
  };

  struct Dependencies {
    Engine& engine;
    Waiters& waiters;
    DiskBudget& budget;
    const ServerStatus& status;
    std::shared_ptr<store::LogStore> log_store;
    Bytes log_quota;                   // The most that is kept of one log.
    std::function<void()> on_overage;  // Is called on the writer's thread while logs take more room than they may.
  };

  LogWriter(Dependencies dependencies, store::Database state);
  ~LogWriter() { stop(); }
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;

  void stop();

  // Queues a piece. A piece for which there is no room stays on its node, which is told to send it again. If only this
  // one log cannot be written, the piece is dropped, and leaves a marked gap.
  void deliver(Delivery delivery) { mailbox_.put(std::move(delivery)); }

  // Return why logs are waiting for the store, if any are, and whether a log of this run is.
  std::optional<std::string> stalled() const;
  bool stalls(RunId run) const;

  // Drops segments of a log that may still grow, until `excess` is freed: its middle first, and its end last. This
  // blocks on the disk.
  Result<> cut(const AttemptKey& key, Bytes excess, const std::string& cause);

  std::unique_ptr<logs::ReadableLog> of(const AttemptKey& key) const { return uses_.log_store->of(key); }
  Result<std::vector<store::SegmentSize>> sizes_of(const AttemptKey& key) const {
    return uses_.log_store->sizes_of(key);
  }

 private:
  using Deliveries = std::vector<const Delivery*>;

  // What the store says about a log. The entry is dropped whenever it may be out of date.
  struct LogInfo {
    std::string node;  // This is empty for an attempt that the store does not have.
    std::string user;
    std::int64_t end = 0;
    bool has_loss = false;
    bool is_closed = false;  // The attempt has ended with a loss on record, so the rest of its log is not wanted.
  };

  // The state of a log whose pieces are not being written just now.
  struct Interruption {
    std::optional<std::int64_t> refused_at;  // The position of the last piece that was refused.
    bool skips = false;                      // The log's pieces are dropped until the next segment begins.
  };

  // An answer that tells an agent to send a piece again. It is held back until `due`.
  struct Refusal {
    os::Steady::time_point due;
    std::function<void(api::LogAck)> stored;
    api::LogAck answer;
  };

  struct WritePlan;

  void run();
  void store_group(const std::vector<Delivery>& group);
  Result<LogInfo*> open(const AttemptKey& key);
  Result<> add_to(WritePlan& plan, const Delivery& delivery);
  Result<> store_all(const Deliveries& deliveries);
  void on_stored(const store::LogPiece& piece);
  void on_failure(const Deliveries& of_one_log, const Error& error);
  void refuse(const Delivery& delivery, std::int64_t end, const std::optional<std::string>& stall);
  void announce_cut(const AttemptKey& key, const std::string& cause);

  const Dependencies uses_;

  std::mutex writing_;  // This mutex guards the next three members.
  store::Database state_;
  std::map<AttemptKey, LogInfo> open_;
  std::map<AttemptKey, Interruption> interruptions_;

  std::deque<Refusal> refusals_;

  mutable std::mutex mutex_;  // This mutex guards the next two members.
  std::map<RunId, os::Steady::time_point> stalled_at_;
  std::string stall_;

  os::Mailbox<Delivery> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
