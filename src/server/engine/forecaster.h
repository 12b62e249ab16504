// The threads that try things out on copies of the scheduler, for `why`, plans and the largest runs. All callers share
// one snapshot, which the engine makes again only when it has changed something and a caller has asked since.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/autoscaler/plan.h"
#include "server/engine/engine.h"

namespace inspan::server {

struct Call;

struct SchedulerSnapshot {
  // The kind `scheduler` has only `situation.sandbox`, which is then the scheduler exactly as it is.
  enum class Kind : std::uint8_t { scheduler, for_plans };

  RunId next_run = 0;
  autoscaler::Situation situation;
  autoscaler::Market market;  // Its const functions fill caches, so it must be copied before it is used.
};

class Forecaster {
 public:
  // Gives the answer's JSON, or nothing if the snapshot has moved on so that the request must be handled again.
  using Forecast = std::function<std::optional<std::string>(const SchedulerSnapshot&)>;

  explicit Forecaster(Engine& engine);
  ~Forecaster() { stop(); }
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  // The snapshot has all that was committed before this call. Calls that give the same `question` may share an answer.
  void answer(Call& call, SchedulerSnapshot::Kind kind, std::string question, Forecast forecast);

  std::int64_t snapshots_made() const { return snapshots_made_; }

  // It must not be destroyed until the engine has stopped too.
  void stop();

 private:
  struct Task;
  class Shared;

  struct Slot {
    std::shared_ptr<Shared> latest;
    bool is_ordered = false;
  };

  void run();
  void carry_out(const Task& task);
  std::shared_ptr<Shared> snapshot_for(const Task& task);
  bool has_snapshots();
  void drop_snapshots();

  Engine& engine_;
  std::shared_ptr<FairQueue<Task>> queue_;
  std::mutex mutex_;
  std::condition_variable refreshed_;
  std::array<Slot, 2> slots_;  // There is one for each kind of snapshot.
  bool is_stopping_ = false;
  std::atomic<std::int64_t> snapshots_made_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
