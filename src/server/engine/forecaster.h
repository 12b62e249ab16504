// The threads that run what-if simulations on copies of the scheduler, for `why`, plans and the largest runs. All
// callers share one snapshot, which the engine makes again only when it has changed something and a caller has asked
// since.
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

// A copy of the state that a forecast needs, taken between two of the engine's steps.
struct SchedulerSnapshot {
  // The kind `scheduler` has only `plan_input.sandbox`, which is then the scheduler exactly as it is. The kind
  // `for_plans` has the autoscaler's whole input and the market.
  enum class Kind : std::uint8_t { scheduler, for_plans };

  RunId next_run;
  autoscaler::PlanInput plan_input;
  autoscaler::Market market;  // The market's const functions fill caches, so copy it before using it.
};

// Any thread may call `answer`.
class Forecaster {
 public:
  // Returns the answer's JSON, or nothing if the state has moved on so that the request must be handled again.
  using Forecast = std::function<std::optional<std::string>(const SchedulerSnapshot&)>;

  explicit Forecaster(Engine& engine);
  ~Forecaster() { stop(); }
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  // Runs the forecast on a snapshot that has everything committed before this call, and answers the call with the
  // result. Calls with the same `cache_key` may share an answer.
  void answer(Call& call, SchedulerSnapshot::Kind kind, std::string cache_key, Forecast forecast);

  std::int64_t snapshots_made() const { return snapshots_made_; }

  // Stops the threads. The forecaster must not be destroyed until the engine has stopped too.
  void stop();

 private:
  struct Task;
  class CachedSnapshot;

  struct Slot {
    std::shared_ptr<CachedSnapshot> latest;
    bool is_requested = false;
  };

  void run();
  void run_task(const Task& task);
  std::shared_ptr<CachedSnapshot> snapshot_for(const Task& task);
  bool has_snapshots();
  void drop_snapshots();

  Engine& engine_;
  std::shared_ptr<FairQueue<Task>> queue_;
  std::mutex mutex_;
  std::condition_variable refreshed_;
  std::array<Slot, 2> slots_;  // There is one slot for each kind of snapshot.
  bool is_stopping_ = false;
  std::atomic<std::int64_t> snapshots_made_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
