#include "agent/disk/blocking_queue.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace inspan::agent {

struct BlockingQueue::Shared {
  struct Task {
    net::Callback work;
    net::Callback done;
  };

  static void serve(const std::shared_ptr<Shared>& self) {
    std::unique_lock lock(self->mutex);
    while (true) {
      self->changed.wait(lock, [&] { return self->loop == nullptr || !self->tasks.empty(); });
      if (self->loop == nullptr) return;
      Task task = std::move(self->tasks.front());
      lock.unlock();
      std::exchange(task.work, nullptr)();
      lock.lock();
      self->tasks.pop_front();
      self->changed.notify_all();
      if (self->loop == nullptr || !task.done) continue;
      // Only the loop's own thread clears `loop`, so that thread can read it without the lock.
      self->loop->post([self, done = std::move(task.done)] {
        if (self->loop != nullptr) done();
      });
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;     // The first task may be running.
  net::Loop* loop = nullptr;  // The pointer is null once the queue is gone.
  std::thread thread;         // The thread starts with the first task.
};

BlockingQueue::BlockingQueue(net::Loop& loop) : shared_(std::make_shared<Shared>()) {
  shared_->loop = &loop;
}

BlockingQueue::~BlockingQueue() {
  std::unique_lock lock(shared_->mutex);
  const bool is_idle =
      shared_->changed.wait_for(lock, std::chrono::milliseconds(500), [this] { return shared_->tasks.empty(); });
  shared_->loop = nullptr;
  lock.unlock();
  shared_->changed.notify_all();
  if (shared_->thread.joinable()) is_idle ? shared_->thread.join() : shared_->thread.detach();
}

void BlockingQueue::post(net::Callback work, net::Callback done) {
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->tasks.push_back({std::move(work), std::move(done)});
  }
  if (!shared_->thread.joinable()) shared_->thread = std::thread(Shared::serve, shared_);
  shared_->changed.notify_all();
}

}  // namespace inspan::agent
