// The engine: the one thread that owns the cluster's state. It takes the work that has arrived, commits the changes in
// one transaction (group commit), and only then carries out the effects and answers the callers.
//
// States:
// - Created: work can be queued, but none is done until start().
// - Waiting: the thread sleeps until work arrives or a timer of the core is due. Reads run here, as they are dequeued.
// - Stepping: in one transaction, the changes run, the core fires its timers and starts what fits, and the result is
//   written. Then come Effects::committed and the callers' `done` callbacks, in that order.
// - Reloading: after a failed commit or a long jump of the clock, the state is restored from the store, as at a
//   restart. The engine then waits again.
// - Stopped: after stop() or Effects::fatal_error. Work that is still queued is never done, and its `done` is never
//   called.
//
// Invariants:
// - Single owner: only the engine's thread touches the state and the engine's database connection.
// - Commit first: the orders, backend calls and answers of a step go out only once it has been committed.
// - Committed reads: a read runs between steps, so it never sees a change that is not committed.
// - All or nothing: an error of the store undoes the whole group, and every `done` of the group gets that error.
// - Bounded steps: a group has at most 512 items, and takes no more once callers' work is likely to cost 4 ms.
// - Fairness: work belongs to the WorkOwner of the thread that queues it (see WorkOwnerScope). One owner's work is
//   dequeued in order, and owners share the engine's CPU time equally.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "core/control/control.h"
#include "server/engine/engine_clock.h"
#include "server/engine/work_owner.h"
#include "server/store/database.h"

namespace inspan::server {

// What a change gets to work with. It is valid only during that change.
struct Step {
  control::State& state;
  store::Database& db;  // The connection, inside the group's transaction.
  Time now;
};

// Any thread may queue work, and every callback runs on the engine's thread.
class Engine {
 public:
  // The engine's callbacks to the rest of the server.
  struct Effects {
    std::function<void(const control::State&, store::Database&, const control::StepResult&)> committed;
    // Is called after a reload. The state is again what the store has, with no node connected.
    std::function<void()> rolled_back;
    // Is called when the engine cannot go on. Its thread then ends.
    std::function<void(const Error&)> fatal_error;
    std::function<void()> clock_stepped;
  };

  // Counters for /metrics, which any thread may read.
  struct Stats {
    std::atomic<std::int64_t> steps = 0;
    std::atomic<std::int64_t> failed = 0;
    std::atomic<std::int64_t> busy_microseconds = 0;
  };

  explicit Engine(store::Database db);
  ~Engine() { stop(); }
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Starts the thread, with the state that was restored from the store. Every part that the effects reach must exist.
  void start(control::State state, Effects effects);
  void stop();
  const Stats& stats() const { return stats_; }

  // Returns a number that rises as each step begins, so two reads that find the same version see the same state.
  std::int64_t version() const { return version_; }

  // Queues a change for the next step. `done` gets what `change` returned once that is on disk, or else the reason why
  // it is not. A change that returns an error must have changed nothing, unless the error is the store's, which undoes
  // the whole group.
  template <class Change, class Done>
  void commit(Change change, Done done) {
    auto result = std::make_shared<std::invoke_result_t<Change, Step&>>();
    put({.change =
             [change = std::move(change), result](Step& step) mutable {
               *result = change(step);
               return *result ? Result<>() : fail(result->error());
             },
         .done =
             [done = std::move(done), result](const Result<>& commit_result) {
               if (!commit_result) *result = fail(commit_result.error());
               done(std::move(*result));
             }});
  }

  // Commits a change and waits for the result. An engine that has stopped never answers, so the wait also ends, as
  // `unavailable`, once `is_stopping` returns true. The change must own all that it uses.
  Result<> commit_and_wait(std::function<Result<>(Step&)> change, const std::function<bool()>& is_stopping);

  // Returns the state. Only a `done` callback whose change was committed may call this.
  const control::State& committed() const { return state_; }

  // Queues a change whose result nobody waits for.
  void post(std::function<void(Step&)> change);

  // Queues a function that sees only committed state. It holds up scheduling while it runs, so it must be brief.
  void read(std::function<void(const control::State&)> read) { put({.read = std::move(read)}); }

  // Queues a long read whose result many callers share. All such reads together get a fifth of the engine's time.
  void read_shared(std::function<void(const control::State&)> read);

 private:
  // An item of the queue: either a read, or a change with an optional `done`.
  struct Work {
    std::function<void(const control::State&)> read;
    std::function<Result<>(Step&)> change;
    std::function<void(const Result<>&)> done;
  };

  struct CommitGroup;

  void put(Work work);
  void run();
  CommitGroup take_group(Duration timeout);
  Result<> step(const CommitGroup& group);
  Result<> roll_back(const Error& cause);
  Result<> reload();

  store::Database db_;
  control::State state_;
  Effects effects_;
  EngineClock clock_;
  Stats stats_;
  std::atomic<std::int64_t> version_ = 0;
  std::shared_ptr<FairQueue<Work>> queue_;
  std::thread thread_;
};

}  // namespace inspan::server
