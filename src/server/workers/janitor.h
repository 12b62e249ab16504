// The garbage collector's thread. It deletes logs, files and history when they expire, when they pass their caps, and
// when a user purges a run.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/os/mailbox.h"
#include "core/control/state.h"
#include "server/store/database.h"
#include "server/workers/accountant.h"
#include "server/workers/log_writer.h"

namespace inspan::server {

struct CleanupContext;
// Any thread may wake it or post tasks to it.
class Janitor {
 public:
  struct Task {
    std::function<Result<>(CleanupContext&)> work;  // Is called once the inventory is up to date.
    std::function<void(const Result<>&)> done;      // Is called in any case, unless the server stops.
  };

  struct Dependencies {
    Engine& engine;
    const store::Store& store;
    const config::ServerSettings& settings;
    const ServerStatus& status;
    DiskBudget& budget;
    LogWriter& logs;
    Accountant& accountant;
    // Returns the id of the first event that a webhook has yet to deliver. History is kept from there on.
    std::function<std::int64_t()> first_undelivered_event;
  };

  Janitor(Dependencies dependencies, store::Database state)
      : uses_(std::move(dependencies)), state_(std::move(state)) {}
  ~Janitor() { stop(); }
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;

  // Starts the thread. Call it once the engine exists.
  void start();
  void stop();

  // Makes the janitor check the logs' budget now.
  void wake();

  // Has these snapshots deleted soon. A sweep finds any that a restart makes the janitor forget.
  void drop(const std::vector<control::DroppedSnapshot>& snapshots);

  // Queues a task. The task fails as `unavailable` if too many are waiting.
  void post(Task task);

  // Deletes uploads that no live run needs, if that makes room for so much more from this user, and then calls `then`.
  void make_room(const std::string& user, Bytes wanted, std::function<void()> then);

 private:
  void run();
  std::vector<control::DroppedSnapshot> take_dropped();

  const Dependencies uses_;
  store::Database state_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_woken_ = false;
  std::atomic<int> waiting_tasks_ = 0;
  os::Mailbox<std::optional<Task>> mailbox_;
  std::mutex dropped_mutex_;
  std::vector<control::DroppedSnapshot> dropped_;
  std::thread thread_;
};

}  // namespace inspan::server
