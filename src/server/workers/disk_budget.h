// How much the server may keep, who holds how much of it, and who must therefore wait, be refused or lose something.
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
struct Allowance {
  Bytes max_size;
  Bytes free;     // On their disk. PostgreSQL does not say, so there it is taken to be ample.
  Bytes reserve;  // They must leave so much of that to the databases.
  Bytes exempt;   // A user who holds less loses nothing when something else fills the disk.
};

// Logs take more than they may, and this user has the most.
struct Overdraft {
  std::string user;
  Bytes excess;  // So much must go before anyone else is the largest, or the overdraft is over.
  std::string cause;
  bool is_past_cap = false;  // The user's logs wait on their nodes until room has been made.
};

// Any thread may use it.
class LogBudget {
 public:
  // Each log is counted as so much more, for its folder and its records.
  static constexpr Bytes kOverhead = kKilobyte * 16;

  // The open logs are those that the inventory does not have yet.
  bool is_open(const AttemptKey& key) const;
  void set_open(const AttemptKey& key, const std::string& user, Bytes size);
  void grow(const AttemptKey& key, Bytes more);
  std::vector<AttemptKey> open_logs() const;
  std::optional<AttemptKey> largest_open_log(const std::string& user) const;

  // The inventory now has these sizes, which cover the `closed` logs.
  void set_ended(SizeByUser sizes, const std::vector<AttemptKey>& closed = {});

  // Until this has been called, nobody is known to be the largest.
  void on_all_counted();

  std::optional<Overdraft> overdraft(const Allowance& allowance) const;

 private:
  struct Open {
    std::string user;
    Bytes size;
  };

  mutable std::mutex mutex_;
  std::map<AttemptKey, Open> open_;
  SizeByUser open_sizes_;
  SizeByUser ended_sizes_;
  bool is_counted_ = false;
};

// A user may hold up to eight times the room that is left. So the largest is refused first, and the others still have
// room. This is the dynamic threshold of Choudhury and Hahne. It fails as `no_space`.
Result<> check_share(const SizeByUser& sizes, const std::string& user, Bytes wanted, const Allowance& allowance);

// Counts uploads and outputs: what the last census of each shelf found, and what has come since. Any thread may use it.
class FileBudget {
 public:
  SizeByUser sizes() const;
  void charge(const std::string& shelf, const std::string& user, const bundle::Batch& batch);

  // Call `begin_census` before a sweep, and give its number with the results.
  std::int64_t begin_census();
  void end_census(const std::string& shelf, std::int64_t number, SizeByUser kept, const bundle::Digests& loose);

 private:
  // A batch that may be in no bundle. One of its chunks stands for it.
  struct Charge {
    std::int64_t census = 0;  // The last that had begun when it came.
    std::size_t digest = 0;
    Bytes size;
  };
  struct Shelf {
    SizeByUser kept;
    std::map<std::string, std::vector<Charge>> charges;  // By user.
  };

  mutable std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
  SizeByUser sizes_;
  std::int64_t censuses_ = 0;
};

class DiskBudget {
 public:
  DiskBudget(const store::Store& store, const config::ServerSettings& settings) : store_(store), settings_(settings) {}

  // These ask the file system, so no loop may call them.
  Allowance for_logs() const;
  Allowance for_files() const;
  Bytes for_history() const;

  // Lowers the quota of one log, and the default cap on samples, to what the disk allows.
  void fit(config::ServerSettings& settings) const;

  // Lets a shelf take only what is within the user's share, and charges them for it.
  bundle::Meter meter_for(const std::string& shelf, const std::string& user);

  LogBudget logs;
  FileBudget files;
  bundle::Pins pins;

 private:
  Allowance allowance(const std::string& folder, const std::optional<Bytes>& max_size, int parts_of_disk) const;

  const store::Store& store_;
  const config::ServerSettings& settings_;
};

}  // namespace inspan::server
