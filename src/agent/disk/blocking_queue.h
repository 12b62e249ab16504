// A thread for calls that can block for any length of time, as those to a disk do. Its tasks run in order.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/net/loop.h"

namespace inspan::agent {

// A task may outlive the queue and its owner, so its `work` must refer to neither.
class BlockingQueue {
 public:
  explicit BlockingQueue(net::Loop& loop);

  // Waits a moment for the tasks that are left, and then leaves the thread to the call that it is stuck in.
  ~BlockingQueue();
  BlockingQueue(const BlockingQueue&) = delete;
  BlockingQueue& operator=(const BlockingQueue&) = delete;

  // `done` is called on the loop, unless the queue is gone by then.
  void post(net::Callback work, net::Callback done = nullptr);

  // The same, with what `work` returns passed to `done`.
  template <class Work, class Done>
  void run(Work work, Done done) {
    const auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
    post([result, task = std::move(work)]() mutable { result->emplace(task()); },
         [result, then = std::move(done)]() mutable { then(std::move(**result)); });
  }

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace inspan::agent
