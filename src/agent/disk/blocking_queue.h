// A worker thread for calls that can block for any length of time, as calls to a disk can. Its tasks run in order.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/net/loop.h"

namespace inspan::agent {

// A queue of tasks that the event loop's thread posts. A task may outlive the queue and its owner, so its `work` must
// refer to neither.
class BlockingQueue {
 public:
  explicit BlockingQueue(net::Loop& loop);

  // Waits half a second for the remaining tasks, and then detaches a thread that is still stuck in one.
  ~BlockingQueue();
  BlockingQueue(const BlockingQueue&) = delete;
  BlockingQueue& operator=(const BlockingQueue&) = delete;

  // Runs `work` on the queue's thread, and then `done` on the event loop, unless the queue is gone by then.
  void post(net::Callback work, net::Callback done = nullptr);

  // Acts like `post`, and passes the result of `work` to `done`.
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
