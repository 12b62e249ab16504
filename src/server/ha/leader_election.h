// Leader election among the servers that share a store. A thread waits for the leader's lease, and then keeps renewing
// it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/os/system.h"
#include "server/store/lease.h"

namespace inspan::server {

// The server's process owns the election. Any thread may call it.
class LeaderElection {
 public:
  struct LeaderStatus {
    std::string leader_url;  // The URL of another server, if one is known to lead.
    std::string description = "it is starting";
  };

  // Starts the election's thread. `store` must outlive it. `on_lead` is called once, on that thread, with the new
  // leader number. So is `on_standby`, if another server is found to lead before that.
  LeaderElection(const store::Store& store, std::string holder, std::string url,
                 std::function<void(std::int64_t)> on_lead, std::function<void()> on_standby);

  // Releases the lease, so that a standby takes over at once.
  ~LeaderElection() = default;
  LeaderElection(const LeaderElection&) = delete;
  LeaderElection& operator=(const LeaderElection&) = delete;

  LeaderStatus status() const;

  // Returns why this server can no longer be sure that it leads, once that is so. It does not wait for the database.
  std::optional<std::string> why_lease_expired() const;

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
  LeaderStatus status_;
  std::string last_error_;  // The error of the last try, if that failed.
  std::optional<os::Steady::time_point> lease_valid_until_;
  std::condition_variable_any sleep_;
  std::jthread thread_;
};

}  // namespace inspan::server
