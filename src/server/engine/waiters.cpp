#include "server/engine/waiters.h"

#include <vector>

namespace inspan::server {

Waiters::Sequence& Waiters::last_notified(Topic topic) {
  return last_notified_.at((static_cast<std::size_t>(topic.run.value()) * 5 + static_cast<std::size_t>(topic.kind)) %
                           last_notified_.size());
}

Waiters::Sequence Waiters::sequence() {
  const std::scoped_lock lock(mutex_);
  return sequence_;
}

void Waiters::wait(Topic topic, Sequence since, Duration timeout, net::Callback wake) {
  std::unique_lock lock(mutex_);
  if (last_notified(topic) > since) {
    lock.unlock();
    return wake();
  }
  const WaiterKey key(topic, ++sequence_);
  const auto deadline = os::Steady::now() + timeout;
  waiting_.emplace(key, Waiter{std::move(wake), deadline});
  deadlines_.emplace(deadline, key);
  arm_timer();
}

void Waiters::arm_timer() {
  if (deadlines_.empty() || timer_due_ <= deadlines_.begin()->first) return;
  timer_due_ = deadlines_.begin()->first;
  loop_.after(std::chrono::ceil<Duration>(timer_due_ - os::Steady::now()), [this] { wake_overdue(); });
}

void Waiters::wake_overdue() {
  std::vector<net::Callback> woken;
  {
    const std::scoped_lock lock(mutex_);
    const auto now = os::Steady::now();
    if (timer_due_ <= now) timer_due_ = os::Steady::time_point::max();
    for (; !deadlines_.empty() && deadlines_.begin()->first <= now; deadlines_.erase(deadlines_.begin()))
      woken.push_back(std::move(waiting_.extract(deadlines_.begin()->second).mapped().wake));
    arm_timer();
  }
  for (const net::Callback& wake : woken) wake();
}

void Waiters::notify(Topic topic) {
  std::vector<net::Callback> woken;
  {
    const std::scoped_lock lock(mutex_);
    last_notified(topic) = ++sequence_;
    auto waiter = waiting_.lower_bound({topic, 0});
    for (; waiter != waiting_.end() && waiter->first.first == topic; waiter = waiting_.erase(waiter)) {
      deadlines_.erase({waiter->second.deadline, waiter->first});
      woken.push_back(std::move(waiter->second.wake));
    }
  }
  for (const net::Callback& wake : woken) wake();
}

}  // namespace inspan::server
