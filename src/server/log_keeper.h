// The thread that writes the server's copy of every log, and deletes old ones.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "api/link.h"
#include "os/mailbox.h"
#include "store/store.h"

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

  // A piece that cannot be written is tried until it can be, and meanwhile stays on its node.
  void deliver(Delivery delivery) { mailbox_.put(std::move(delivery)); }

  // Why logs are not being written, if they are not.
  std::optional<std::string> stalled() const;

  std::unique_ptr<logs::Copy> of(const AttemptKey& key) const { return shelf_->of(key); }

 private:
  struct Open {
    std::string node;  // empty for an attempt that the store does not have
    std::int64_t end = 0;
  };

  void run();
  Result<Open*> open(const AttemptKey& key);
  Result<> store_all(const std::vector<Delivery>& group);
  Result<> delete_expired();

  Server& server_;
  std::shared_ptr<store::LogShelf> shelf_;
  store::Database state_;
  std::map<AttemptKey, Open> open_;
  mutable std::mutex mutex_;
  std::optional<std::string> stalled_;
  std::atomic<bool> stopping_ = false;
  os::Mailbox<Delivery> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
