// The thread that writes the ledger, which is the database of usage accounting. It updates the ledger every minute, and
// before a query is answered from it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "base/os/mailbox.h"
#include "base/os/system.h"
#include "server/accounting/catch_up.h"
#include "server/engine/engine.h"
#include "server/engine/server_status.h"
#include "server/http/request_pool.h"
#include "server/workers/disk_budget.h"

namespace inspan::server {

class Accountant {
 public:
  using Done = std::function<void(const Result<>&)>;

  Accountant(Engine& engine, const ServerStatus& status, const DiskBudget& budget, store::Database ledger,
             StoreReaders readers);
  ~Accountant() { stop(); }
  Accountant(const Accountant&) = delete;
  Accountant& operator=(const Accountant&) = delete;

  // Starts the thread. Call it once the engine exists.
  void start();
  void stop();

  // Brings the ledger up to date, and then calls `done` on the accountant's thread. Any thread may call it. The
  // accountant works for a tenth of the time at most, so on a large cluster the ledger can still be behind.
  void catch_up(Done done) { mailbox_.put({.done = std::move(done)}); }

  // Returns the position, in the order in which attempts ended, up to which the ledger has every attempt. Any thread
  // may call it.
  std::int64_t last_recorded_ending() const { return last_recorded_ending_; }

 private:
  // A message has either a caller of `catch_up`, or the engine's snapshot of the nodes' capacity.
  struct Message {
    Done done;
    std::optional<accounting::CapacitySnapshot> capacity;
  };

  void run();
  void request_node_capacities();
  void update_ledger(const accounting::CapacitySnapshot& capacity);

  Engine& engine_;
  const ServerStatus& status_;
  const DiskBudget& budget_;
  os::Steady::time_point roll_up_due_ = os::Steady::now() + std::chrono::minutes(1);
  store::Database ledger_;
  StoreReaders readers_;
  std::atomic<std::int64_t> last_recorded_ending_ = 0;
  bool has_asked_ = false;
  std::vector<Done> waiting_for_this_pass_;  // The callers that came before the engine was asked for its snapshot.
  // The callers that need the next pass.
  std::vector<Done> waiting_;
  os::Steady::time_point due_;
  // Until this time, callers are answered without a new pass.
  os::Steady::time_point fresh_until_;
  Result<> outcome_;
  os::Mailbox<Message> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
