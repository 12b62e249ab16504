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
#include "server/store/store.h"

namespace inspan::server {

struct Server;

class LogKeeper {
 public:
  struct Delivery {
    std::string node;
    api::LogPiece piece;
    std::string bytes;
    std::function<void(api::LogStored)> stored;  // called on the keeper's thread, once the bytes are on disk
  };

  LogKeeper(Server& server, store::Database state);
  ~LogKeeper() { stop(); }
  LogKeeper(const LogKeeper&) = delete;
  LogKeeper& operator=(const LogKeeper&) = delete;

  void stop();

  // A piece for which there is no room stays on its node, which is told to send it again. A piece of the one log that
  // cannot be written is dropped, and leaves a marked gap.
  void deliver(Delivery delivery) { mailbox_.put(std::move(delivery)); }

  // Why logs wait for the store, if any do, and whether a log of this run does.
  std::optional<std::string> stalled() const;
  bool stalls(RunId run) const;

  // Drops segments of a log that may still grow, until `excess` is freed: its middle first, and its end last. It waits
  // for the disk.
  Result<> cut(const AttemptKey& key, Bytes excess, const std::string& cause);

  std::unique_ptr<logs::Copy> of(const AttemptKey& key) const { return shelf_->of(key); }

 private:
  using Deliveries = std::vector<const Delivery*>;

  // What the store says of a log. It is forgotten whenever it may be out of date.
  struct Open {
    std::string node;  // empty for an attempt that the store does not have
    std::string user;
    std::int64_t end = 0;
    bool has_loss = false;
    bool is_closed = false;  // Its attempt has ended with a loss on record, so the rest is not wanted.
  };

  // A log whose pieces are not being written just now.
  struct Break {
    std::optional<std::int64_t> refused_at;  // The position of the last piece that was sent back.
    bool skips = false;                      // Its pieces are dropped until the next segment begins.
  };

  struct Refusal {
    os::Steady::time_point due;
    std::function<void(api::LogStored)> stored;
    api::LogStored answer;
  };

  struct Plan;

  void run();
  void store_group(const std::vector<Delivery>& group);
  Result<Open*> open(const AttemptKey& key);
  Result<> add_to(Plan& plan, const Delivery& delivery);
  Result<> store_all(const Deliveries& deliveries);
  void on_stored(const store::LogPiece& piece);
  void on_failure(const Deliveries& of_one_log, const Error& error);
  void refuse(const Delivery& delivery, std::int64_t end, const std::optional<std::string>& stall);
  void announce_cut(const AttemptKey& key, const std::string& cause);

  Server& server_;
  std::shared_ptr<store::LogShelf> shelf_;

  std::mutex writing_;  // Guards the next three.
  store::Database state_;
  std::map<AttemptKey, Open> open_;
  std::map<AttemptKey, Break> breaks_;

  std::deque<Refusal> refusals_;

  mutable std::mutex mutex_;  // Guards the next two.
  std::map<RunId, os::Steady::time_point> stalled_at_;
  std::string stall_;

  os::Mailbox<Delivery> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
