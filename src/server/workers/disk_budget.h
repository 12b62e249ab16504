// The server's disk quotas: how much it may keep of logs, files and history, how much each user holds, and who must
// therefore wait, be refused or lose something.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/cluster/server_settings.h"
#include "protocol/bundle/pins.h"
#include "server/store/inventory.h"

namespace inspan::server {

using store::SizeByUser;

Bytes sum_of(const SizeByUser& sizes);

// The limits on logs, or on files, at one moment.
struct StorageLimits {
  Bytes max_size;
  Bytes free;     // The free space on their disk. PostgreSQL does not report it, so there it is taken to be ample.
  Bytes reserve;  // The part of the free space that they must leave to the databases.
  Bytes exempt;   // A user who holds less than this loses nothing when something else fills the disk.
};

// Says that logs take more room than they may, and names the user who has the most.
struct LogOverage {
  std::string user;
  Bytes excess;  // So much must be deleted before another user has the most, or the overage is over.
  std::string cause;
  bool is_past_cap = false;  // If so, the user's logs wait on their nodes until room has been made.
};

// Counts the size of logs, by user. Any thread may use it.
class LogBudget {
 public:
  // Each log is counted as so much larger, for its folder and its records.
  static constexpr Bytes kOverhead = kKilobyte * 16;

  // These functions track the open logs, which are those that the inventory does not have yet.
  bool is_open(const AttemptKey& key) const;
  void set_open(const AttemptKey& key, const std::string& user, Bytes size);
  void grow(const AttemptKey& key, Bytes more);
  std::vector<AttemptKey> open_logs() const;
  std::optional<AttemptKey> largest_open_log(const std::string& user) const;

  // Sets the sizes of the logs that the inventory has. Those now include the `closed` logs, which stop counting as
  // open.
  void set_ended(SizeByUser sizes, const std::vector<AttemptKey>& closed = {});

  // Marks the first count as complete. Until then no overage is reported, since nobody is known to have the most.
  void on_all_counted();

  std::optional<LogOverage> overage(const StorageLimits& limits) const;

 private:
  struct OpenLog {
    std::string user;
    Bytes size;
  };

  mutable std::mutex mutex_;
  std::map<AttemptKey, OpenLog> open_;
  SizeByUser open_sizes_;
  SizeByUser ended_sizes_;
  bool is_counted_ = false;
};

// Fails as `no_space` if the user may not store `wanted` more. A user may hold up to eight times the room that is left,
// so the largest user is refused first, while the others still have room. This is the dynamic threshold of Choudhury
// and Hahne.
Result<> check_user_quota(const SizeByUser& sizes, const std::string& user, Bytes wanted, const StorageLimits& limits);

// Counts uploads and outputs, by user: what the last sweep of each blob store found, and what has come since. Any
// thread may use it.
class FileBudget {
 public:
  SizeByUser sizes() const;
  void charge(const std::string& store_name, const std::string& user, const bundle::Batch& batch);

  // Call `begin_sweep` before a sweep, and pass its number to `end_sweep` with the results.
  std::int64_t begin_sweep();
  void end_sweep(const std::string& store_name, std::int64_t number, SizeByUser kept, const bundle::Digests& loose);

 private:
  // A batch of chunks that may be in no bundle yet. The digest of its largest chunk stands for it.
  struct Charge {
    std::int64_t sweep = 0;  // The last sweep that had begun when the batch came.
    std::size_t digest = 0;
    Bytes size;
  };
  struct StoreUsage {
    SizeByUser kept;
    std::map<std::string, std::vector<Charge>> charges;  // The charges of each user.
  };

  mutable std::mutex mutex_;
  std::map<std::string, StoreUsage> stores_;
  SizeByUser sizes_;
  std::int64_t sweeps_ = 0;
};

// Derives the limits from the settings and the disk's size, and has the counters. Any thread
// may use it.
class DiskBudget {
 public:
  DiskBudget(const store::Store& store, const config::ServerSettings& settings) : store_(store), settings_(settings) {}

  // These three ask the file system and can block, so no event loop may call them.
  StorageLimits for_logs() const;
  StorageLimits for_files() const;
  Bytes for_history() const;

  // Lowers the quota of one log, and the default cap on samples, to what the disk allows.
  void fit_settings(config::ServerSettings& settings) const;

  // Returns hooks that let a blob store take only what is within the user's quota, and that charge the user for it.
  bundle::QuotaHooks meter_for(const std::string& store_name, const std::string& user);

  LogBudget logs;
  FileBudget files;
  bundle::Pins pins;

 private:
  StorageLimits limits(const std::string& folder, const std::optional<Bytes>& max_size, int parts_of_disk) const;

  const store::Store& store_;
  const config::ServerSettings& settings_;
};

}  // namespace inspan::server
