// The one thread that owns the cluster's state. It takes the work that has arrived, commits the changes as one group,
// and only then carries out the effects and answers. Work is in the lane of the thread that gives it (see `LaneScope`).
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

struct Step {
  control::State& state;
  store::Database& db;  // inside the group's transaction
  Time now;
};

class Engine {
 public:
  // Each is called on the engine's thread.
  struct Effects {
    std::function<void(const control::State&, store::Database&, const control::Outcome&)> committed;
    std::function<void()> rolled_back;  // the state is again what the store has, with no node connected
    std::function<void(const Error&)> cannot_go_on;
    std::function<void()> clock_stepped;
  };

  struct Tally {
    std::atomic<std::int64_t> steps = 0;
    std::atomic<std::int64_t> failed = 0;
    std::atomic<std::int64_t> busy_microseconds = 0;
  };

  Engine(store::Database db, control::State state, Effects effects);
  ~Engine() { stop(); }
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Once whatever its effects reach can reach it in turn.
  void start();
  void stop();
  const Tally& tally() const { return tally_; }

  // It rises as each step begins, so two looks that find the same version see the same state.
  std::int64_t version() const { return version_; }

  // `done` gets what `change` returned once that is on disk, or else why it is not. A change that returns an error must
  // have changed nothing, unless the error is the store's, which undoes the whole group.
  template <class Change, class Done>
  void apply(Change change, Done done) {
    auto result = std::make_shared<std::invoke_result_t<Change, Step&>>();
    put({.change =
             [change = std::move(change), result](Step& step) mutable {
               *result = change(step);
               return *result ? Result<>() : fail(result->error());
             },
         .done =
             [done = std::move(done), result](const Result<>& commit) {
               if (!commit) *result = fail(commit.error());
               done(std::move(*result));
             }});
  }

  // Only for a `done` whose change was committed.
  const control::State& committed() const { return state_; }

  // For an event that nobody waits on.
  void tell(std::function<void(Step&)> change);

  // Sees only what is committed. It holds up scheduling, so it must be brief.
  void look(std::function<void(const control::State&)> read) { put({.read = std::move(read)}); }

  // This is for a long look whose result many callers share. All such looks together get a fifth of the engine's time.
  void look_for_everyone(std::function<void(const control::State&)> read);

 private:
  struct Work {
    std::function<void(const control::State&)> read;
    std::function<Result<>(Step&)> change;
    std::function<void(const Result<>&)> done;
  };

  struct Group;

  void put(Work work);
  void run();
  Group gather(Duration patience);
  Result<> step(const Group& group);
  Result<> roll_back(const Error& cause);
  Result<> reload();

  store::Database db_;
  control::State state_;
  Effects effects_;
  EngineClock clock_;
  Tally tally_;
  std::atomic<std::int64_t> version_ = 0;
  std::shared_ptr<FairQueue<Work>> queue_;
  std::thread thread_;
};

}  // namespace inspan::server
