// The thread that waits for the lease of a shared store, and then keeps it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/os/system.h"
#include "server/store/lease.h"

namespace inspan::server {

class Succession {
 public:
  struct Standing {
    std::string leader_url;  // of another server, if one is known to lead
    std::string words = "it is starting";
  };

  // `store` must outlive it. `on_lead` is called once, on its thread, and so is `on_standby` if that comes first.
  Succession(const store::Store& store, std::string holder, std::string url, std::function<void(std::int64_t)> on_lead,
             std::function<void()> on_standby);

  // Gives the lease up, so that a standby takes over at once.
  ~Succession() = default;
  Succession(const Succession&) = delete;
  Succession& operator=(const Succession&) = delete;

  Standing standing() const;

  // Why it can no longer be sure that it leads, once that is so. It does not wait for the database.
  std::optional<std::string> lapse() const;

 private:
  void run(const std::stop_token& stop);
  Result<> try_to_lead(store::Database& db);
  Result<> renew(store::Database& db, std::int64_t leader);

  const store::Store& store_;
  std::string holder_;
  std::string url_;
  std::function<void(std::int64_t)> on_lead_;
  std::function<void()> on_standby_;
  std::optional<std::int64_t> leader_;
  mutable std::mutex mutex_;
  Standing standing_;
  std::string trouble_;  // with the last try
  std::optional<os::Steady::time_point> good_until_;
  std::condition_variable_any sleep_;
  std::jthread thread_;
};

}  // namespace inspan::server
