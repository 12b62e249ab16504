// The garbage collector's thread. It deletes logs, files and history when they expire, when they pass their caps, and
// when a user purges a run.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "base/os/mailbox.h"
#include "server/store/database.h"

namespace inspan::server {

struct CleanupContext;
struct Server;

// The Server owns the janitor. Any thread may wake it or post tasks to it.
class Janitor {
 public:
  struct Task {
    std::function<Result<>(CleanupContext&)> work;  // Is called once the inventory is up to date.
    std::function<void(const Result<>&)> done;      // Is called in any case, unless the server stops.
  };

  Janitor(Server& server, store::Database state) : server_(server), state_(std::move(state)) {}
  ~Janitor() { stop(); }
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;

  // Starts the thread. Call it once the engine exists.
  void start();
  void stop();

  // Makes the janitor check the logs' budget now.
  void wake();

  // Queues a task. The task fails as `unavailable` if too many are waiting.
  void post(Task task);

  // Deletes uploads that no live run needs, if that makes room for so much more from this user, and then calls `then`.
  void make_room(const std::string& user, Bytes wanted, std::function<void()> then);

 private:
  void run();

  Server& server_;
  store::Database state_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_woken_ = false;
  std::atomic<int> waiting_tasks_ = 0;
  os::Mailbox<std::optional<Task>> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
