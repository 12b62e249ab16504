// A real engine on a scratch store, without any other part of the server.
#pragma once

#include <future>
#include <mutex>

#include <gmock/gmock.h>

#include "server/engine/engine.h"
#include "server/store/cluster.h"
#include "server/store/runs.h"
#include "server/store/schema.h"
#include "unit/core/machines.h"
#include "unit/stores.h"

namespace inspan::server {

// Hands one value from another thread to the test. The timeout only turns a hang into a failure.
template <class T>
class Awaited {
 public:
  void set(T value) const { promise_->set_value(std::move(value)); }
  auto setter() const {
    return [promise = promise_](T value) { promise->set_value(std::move(value)); };
  }
  bool has_come() const { return future_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
  T get() const {
    if (future_.wait_for(std::chrono::minutes(2)) != std::future_status::ready)
      throw std::runtime_error("no value came");
    return future_.get();
  }

 private:
  std::shared_ptr<std::promise<T>> promise_ = std::make_shared<std::promise<T>>();
  std::shared_future<T> future_ = promise_->get_future().share();
};

class RunningEngine : public ::testing::Test {
 protected:
  void start_engine() {
    engine.start(control::restore({}, {}, os::now()),
                 {.committed = [this](const auto& /*state*/, auto& /*db*/, const auto& /*step*/) { ++commits; },
                  .rolled_back = [this] { ++reloads; },
                  .fatal_error = fatal_error.setter(),
                  .clock_stepped = [] {}});
  }

  store::Database reader() const { return data.open(store::state_format(), store::OpenMode::read).value(); }

  // The run waits for a node if there is none.
  static Result<RunId> submit(Step& step) {
    return control::on_submit(step.state, {.project = "main", .user = "ann", .spec = {.retry = Retry()}}, step.now);
  }

  template <class Change>
  auto commit(Change change) {
    const Awaited<std::invoke_result_t<Change, Step&>> result;
    engine.commit(change, result.setter());
    return result.get();
  }

  // Returns the attempt of a new run, which is placed on the node "a".
  AttemptKey place_run() {
    const RunId id =
        commit([](Step& step) {
          if (step.state.nodes.empty()) {
            control::on_hello(step.state, {"a", "lab", LinkId(1)},
                              {.incarnation = "1", .hardware = testing::machine(40, kGigabyte * 400, 0)}, step.now);
          }
          return submit(step);
        }).value();
    return {id, 0, 1};
  }

  std::size_t live_runs() {
    const Awaited<std::size_t> count;
    engine.read([count](const control::State& state) { count.set(state.runs.size()); });
    return count.get();
  }

  ScratchStore data{true};
  std::atomic<int> commits = 0;
  std::atomic<int> reloads = 0;
  Awaited<Error> fatal_error;
  Engine engine{store::open_state(data).value()};
};

}  // namespace inspan::server
