// The thread that holds running jobs to the rules on idle GPUs and on progress.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "base/os/mailbox.h"
#include "core/control/runs/idle_detector.h"
#include "core/model/changes.h"
#include "server/store/database.h"

namespace inspan::server {

struct Server;

class Watcher {
 public:
  Watcher(Server& server, store::Database samples) : server_(server), samples_(std::move(samples)) {}
  ~Watcher() { stop(); }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // Once there is an engine.
  void start();
  void stop();

  // On the engine's thread.
  void on_committed(const control::State& state, const Changes& changes);

  // The run counts as in use for as long as the result is kept.
  std::shared_ptr<void> presence_at(RunId run);

 private:
  struct Watch {
    control::Vigil vigil;
    Time due;
  };

  void consider(const control::State& state, RunId id);
  void look_at(Watch& watch, Time now);
  void run();

  Server& server_;
  store::Database samples_;
  std::set<RunId> watched_;  // the engine's thread's
  std::map<RunId, Watch> watches_;
  std::multimap<RunId, std::weak_ptr<void>> present_;
  os::Mailbox<std::function<void()>> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
