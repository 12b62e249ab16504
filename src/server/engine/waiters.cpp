#include "server/engine/waiters.h"

#include <vector>

namespace inspan::server {

Waiters::Ticket& Waiters::last_news(Topic topic) {
  return last_news_.at((static_cast<std::size_t>(topic.run) * 5 + static_cast<std::size_t>(topic.kind)) %
                       last_news_.size());
}

Waiters::Ticket Waiters::ticket() {
  const std::scoped_lock lock(mutex_);
  return clock_;
}

void Waiters::wait(Topic topic, Ticket since, Duration patience, net::Callback wake) {
  std::unique_lock lock(mutex_);
  if (last_news(topic) > since) {
    lock.unlock();
    return wake();
  }
  const Place place(topic, ++clock_);
  const auto deadline = os::Steady::now() + patience;
  waiting_.emplace(place, Waiter{std::move(wake), deadline});
  deadlines_.emplace(deadline, place);
  set_alarm();
}

void Waiters::set_alarm() {
  if (deadlines_.empty() || alarm_ <= deadlines_.begin()->first) return;
  alarm_ = deadlines_.begin()->first;
  loop_.after(std::chrono::ceil<Duration>(alarm_ - os::Steady::now()), [this] { wake_overdue(); });
}

void Waiters::wake_overdue() {
  std::vector<net::Callback> woken;
  {
    const std::scoped_lock lock(mutex_);
    const auto now = os::Steady::now();
    if (alarm_ <= now) alarm_ = os::Steady::time_point::max();
    for (; !deadlines_.empty() && deadlines_.begin()->first <= now; deadlines_.erase(deadlines_.begin()))
      woken.push_back(std::move(waiting_.extract(deadlines_.begin()->second).mapped().wake));
    set_alarm();
  }
  for (const net::Callback& wake : woken) wake();
}

void Waiters::notify(Topic topic) {
  std::vector<net::Callback> woken;
  {
    const std::scoped_lock lock(mutex_);
    last_news(topic) = ++clock_;
    auto waiter = waiting_.lower_bound({topic, 0});
    for (; waiter != waiting_.end() && waiter->first.first == topic; waiter = waiting_.erase(waiter)) {
      deadlines_.erase({waiter->second.deadline, waiter->first});
      woken.push_back(std::move(waiter->second.wake));
    }
  }
  for (const net::Callback& wake : woken) wake();
}

}  // namespace inspan::server
