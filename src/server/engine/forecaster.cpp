#include "server/engine/forecaster.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "core/control/cloud/renting.h"
#include "server/engine/fair_queue.h"
#include "server/http/call.h"

namespace inspan::server {
namespace {

using Kind = SchedulerSnapshot::Kind;

// One user has only one of the threads at a time, so a second user never waits for the first.
constexpr int kForecasterThreads = 2;
constexpr double kForecasterThrottledShare = 0.25;
constexpr int kForecasterNiceness = 10;

// Answers mention times, so they grow stale even if the state does not change.
constexpr Duration kAnswerTtl = std::chrono::seconds(1);
constexpr std::size_t kMaxCachedAnswerBytes = 4UL << 20;
constexpr Duration kSnapshotIdleTimeout = std::chrono::seconds(5);

SchedulerSnapshot snapshot_of(const control::State& state, Kind kind) {
  if (kind == Kind::scheduler) return {state.next_run, {state.scheduler}, {}};
  return {state.next_run, control::plan_input_of(state, os::now()), state.cloud.market};
}

}  // namespace

struct Forecaster::Task {
  CallPtr call;
  Kind kind = Kind::scheduler;
  std::int64_t min_version = 0;
  std::string cache_key;
  Forecast forecast;
};

// A snapshot, with a cache of the answers that were lately computed from it.
class Forecaster::CachedSnapshot {
 public:
  CachedSnapshot(std::int64_t own_version, SchedulerSnapshot snapshot)
      : version(own_version), snapshot_(std::move(snapshot)) {}

  std::optional<std::string> answer(const Task& task) {
    std::unique_lock lock(mutex_);
    const auto found = answers_.find(task.cache_key);
    if (found != answers_.end() && os::Steady::now() < found->second.until) return found->second.text;
    lock.unlock();
    std::optional<std::string> text = task.forecast(snapshot_);
    if (!text || text->size() > kMaxCachedAnswerBytes) return text;
    lock.lock();
    size_ += task.cache_key.size() + text->size();
    if (size_ > kMaxCachedAnswerBytes) {
      answers_.clear();
      size_ = task.cache_key.size() + text->size();
    }
    answers_[task.cache_key] = {*text, os::Steady::now() + kAnswerTtl};
    return text;
  }

  const std::int64_t version;

 private:
  struct CachedAnswer {
    std::string text;
    os::Steady::time_point until;
  };

  const SchedulerSnapshot snapshot_;
  std::mutex mutex_;
  std::map<std::string, CachedAnswer> answers_;
  std::size_t size_ = 0;
};

Forecaster::Forecaster(Engine& engine)
    : engine_(engine),
      queue_(std::make_shared<FairQueue<Task>>(FairQueue<Task>::Options{1, kForecasterThrottledShare})) {
  for (int count = 0; count < kForecasterThreads; ++count) threads_.emplace_back([this] { run(); });
}

void Forecaster::stop() {
  queue_->close();
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  refreshed_.notify_all();
  threads_.clear();
}

void Forecaster::answer(Call& call, Kind kind, std::string cache_key, Forecast forecast) {
  queue_->put(call.work_owner,
              {call.shared_from_this(), kind, engine_.version(), std::move(cache_key), std::move(forecast)});
}

void Forecaster::run() {
  // A forecast takes many milliseconds, so on a busy machine it gives way to the threads that start jobs. On Linux,
  // nice() changes only the calling thread.
  std::ignore = ::nice(kForecasterNiceness);
  while (!queue_->is_closed()) {
    const auto dequeued = queue_->take(has_snapshots() ? kSnapshotIdleTimeout : std::chrono::hours(1));
    if (!dequeued) {
      drop_snapshots();
      continue;
    }
    const CpuTime began = thread_cpu_time();
    dequeued->item.call->guard([&] {
      run_task(dequeued->item);
      return Result<>();
    });
    queue_->finish(*dequeued, thread_cpu_time() - began);
  }
}

void Forecaster::run_task(const Task& task) {
  const std::shared_ptr<CachedSnapshot> snapshot = snapshot_for(task);
  if (!snapshot) return;
  task.call->resume([call = task.call, text = snapshot->answer(task)](StoreReaders& store) mutable -> Result<> {
    if (!text) return call->handle(*call, store);
    call->send("application/json", std::move(*text));
    return {};
  });
}

// Returns a snapshot that is new enough for the task, and waits for the engine to make one if need be. Returns null if
// the server is stopping.
std::shared_ptr<Forecaster::CachedSnapshot> Forecaster::snapshot_for(const Task& task) {
  Slot& slot = slots_.at(static_cast<std::size_t>(task.kind));
  std::unique_lock lock(mutex_);
  while (!is_stopping_ && (!slot.latest || slot.latest->version < task.min_version)) {
    if (std::exchange(slot.is_requested, true)) {
      refreshed_.wait(lock);
      continue;
    }
    // The old snapshot is freed first, and on this thread, so that the engine neither spends time on freeing it nor
    // makes a second one beside it.
    std::shared_ptr<CachedSnapshot> outdated = std::move(slot.latest);
    lock.unlock();
    outdated.reset();
    engine_.read_shared([this, &slot, kind = task.kind](const control::State& state) {
      auto made = std::make_shared<CachedSnapshot>(engine_.version(), snapshot_of(state, kind));
      ++snapshots_made_;
      const std::scoped_lock publishing(mutex_);
      slot = {std::move(made), false};
      refreshed_.notify_all();
    });
    lock.lock();
  }
  return is_stopping_ ? nullptr : slot.latest;
}

bool Forecaster::has_snapshots() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.latest != nullptr; });
}

void Forecaster::drop_snapshots() {
  for (Slot& slot : slots_) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<CachedSnapshot> unused = std::move(slot.latest);
    lock.unlock();
  }
}

}  // namespace inspan::server
