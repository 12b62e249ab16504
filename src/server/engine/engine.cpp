#include "server/engine/engine.h"

#include <malloc.h>

#include <algorithm>
#include <future>

#include "base/os/log.h"
#include "base/os/system.h"
#include "server/engine/fair_queue.h"
#include "server/store/cluster.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr int kMaxCommitGroupSize = 512;
// A step takes no more of callers' work than is likely to cost this, so that the next caller does not wait long.
constexpr CpuTime kCallersTimePerStep = std::chrono::milliseconds(4);
// A step may also do work that no caller asked for, so a change's owner is never charged more than this.
constexpr CpuTime kMaxCostOfChange = std::chrono::milliseconds(50);
constexpr double kEngineThrottledShare = 0.2;
// Timers are on the wall clock, which can be set while the engine sleeps.
constexpr Duration kMaxSleepDuration = std::chrono::seconds(10);
constexpr Duration kPauseAfterFailure = std::chrono::milliseconds(200);

bool is_store_error(const Error& error) {
  return error.kind == ErrorKind::no_space || error.kind == ErrorKind::damaged || error.kind == ErrorKind::failed;
}

// Returns freed heap memory to the system with malloc_trim, once a burst of work is over.
class HeapTrimmer {
 public:
  void on_work() { due_ = std::max(os::Steady::now() + kQuiet, not_before_); }

  // Trims the heap if that is due, and returns the time until the next call is needed.
  Duration trim_if_due() {
    const auto now = os::Steady::now();
    if (due_ && now >= *due_) {
      ::malloc_trim(0);
      due_.reset();
      not_before_ = now + 1000 * (os::Steady::now() - now);
    }
    return due_ ? std::chrono::ceil<Duration>(*due_ - now) : Duration::max();
  }

 private:
  static constexpr Duration kQuiet = std::chrono::milliseconds(500);

  std::optional<os::Steady::time_point> due_;
  os::Steady::time_point not_before_;  // This keeps trimming to a thousandth of the time.
};

}  // namespace

struct Engine::CommitGroup {
  std::vector<FairQueue<Work>::Dequeued> changes;
};

Engine::Engine(store::Database db)
    : db_(std::move(db)),
      clock_([this] { effects_.clock_stepped(); }),
      queue_(std::make_shared<FairQueue<Work>>(FairQueue<Work>::Options{kMaxCommitGroupSize, kEngineThrottledShare})) {}

void Engine::start(control::State state, Effects effects) {
  state_ = std::move(state);
  effects_ = std::move(effects);
  clock_.resync();
  thread_ = std::thread([this] { run(); });
}

void Engine::stop() {
  queue_->close();
  if (thread_.joinable()) thread_.join();
}

void Engine::put(Work work) {
  queue_->put(WorkOwnerScope::current(), std::move(work));
}

void Engine::read_shared(std::function<void(const control::State&)> read) {
  queue_->put({"everyone", true}, {.read = std::move(read)});
}

Result<> Engine::commit_and_wait(std::function<Result<>(Step&)> change, const std::function<bool()>& is_stopping) {
  const auto promise = std::make_shared<std::promise<Result<>>>();
  std::future<Result<>> outcome = promise->get_future();
  commit(std::move(change), [promise](Result<> result) { promise->set_value(std::move(result)); });
  while (outcome.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (is_stopping()) return fail(ErrorKind::unavailable, "the server is stopping");
  }
  return outcome.get();
}

void Engine::post(std::function<void(Step&)> change) {
  put({.change = [change = std::move(change)](Step& step) {
    change(step);
    return Result<>();
  }});
}

void Engine::run() {
  HeapTrimmer trimmer;
  while (true) {
    const Duration longest = std::min(kMaxSleepDuration, trimmer.trim_if_due());
    const Time wake = control::next_timer(state_).value_or(Time::max());
    const CommitGroup group = take_group(std::clamp(wake - os::now(), Duration(), longest));
    if (queue_->is_closed()) return;
    if (group.changes.empty() && os::now() < wake && !clock_.has_stepped()) continue;

    trimmer.on_work();
    ++version_;
    const auto began = os::Steady::now();
    const CpuTime cpu_before = thread_cpu_time();
    const Result<> commit_result = step(group);
    stats_.busy_microseconds += (os::Steady::now() - began) / std::chrono::microseconds(1);
    ++(commit_result ? stats_.steps : stats_.failed);
    for (const auto& dequeued : group.changes) {
      if (dequeued.item.done) dequeued.item.done(commit_result);
    }
    const CpuTime spent = thread_cpu_time() - cpu_before;
    for (const auto& dequeued : group.changes)
      queue_->finish(dequeued, std::min(spent / std::ssize(group.changes), kMaxCostOfChange));
    const bool has_jumped = clock_.take_jump();
    if (const Result<> recovered = !commit_result ? roll_back(commit_result.error())
                                   : has_jumped   ? reload()
                                                  : commit_result;
        !recovered) {
      return effects_.fatal_error(recovered.error());
    }
  }
}

// Collects the changes for the next step. Reads run as they are dequeued, which is before any of those changes.
Engine::CommitGroup Engine::take_group(Duration timeout) {
  CommitGroup group;
  CpuTime cost{};
  for (int taken = 0; taken < kMaxCommitGroupSize && cost < kCallersTimePerStep; ++taken) {
    auto dequeued = queue_->take(taken == 0 ? timeout : Duration());
    if (!dequeued) break;
    if (dequeued->item.change) {
      if (!dequeued->work_owner.name.empty()) cost += dequeued->estimate;
      group.changes.push_back(std::move(*dequeued));
      continue;
    }
    const WorkOwnerScope scope(dequeued->work_owner);
    const CpuTime began = thread_cpu_time();
    // A read changes nothing, so its failure is no reason to end the server.
    try {
      dequeued->item.read(state_);
    } catch (const std::exception& error) {
      log::warn("a read of the cluster's state failed: {}", error.what());
    }
    const CpuTime spent = thread_cpu_time() - began;
    cost += spent;
    stats_.busy_microseconds += spent / std::chrono::microseconds(1);
    queue_->finish(*dequeued, spent);
  }
  return group;
}

Result<> Engine::step(const CommitGroup& group) {
  control::StepResult outcome;
  INSPAN_CHECK(db_.transaction([&]() -> Result<> {
    INSPAN_TRY(now, clock_.read(state_, db_));
    Step step{state_, db_, now};
    for (const auto& dequeued : group.changes) {
      if (Result<> changed = dequeued.item.change(step); !changed && is_store_error(changed.error())) return changed;
    }
    outcome = control::finish_step(state_, step.now);
    return store::write(db_, outcome.changes);
  }));
  effects_.committed(state_, db_, outcome);
  return {};
}

// Recovers from a failed commit by reloading the state. That is the same as a restart, so it needs no rules of its own.
Result<> Engine::roll_back(const Error& cause) {
  // A commit whose answer was lost may yet land. Only winning the leader election again settles that.
  if (cause.kind == ErrorKind::damaged || cause.kind == ErrorKind::unavailable) return fail(cause);
  log::warn("nothing can be recorded: {}", cause.message);
  INSPAN_CHECK(reload());
  std::this_thread::sleep_for(kPauseAfterFailure);
  return {};
}

Result<> Engine::reload() {
  INSPAN_TRY(snapshot, store::load_snapshot(db_));
  INSPAN_TRY(cluster, store::read_cluster(db_));
  state_.settings.restored_from = cluster.restored_from;
  state_ = control::restore(std::move(snapshot), state_.settings, clock_.resync());
  effects_.rolled_back();
  return {};
}

}  // namespace inspan::server
