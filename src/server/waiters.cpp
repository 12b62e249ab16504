#include "server/waiters.h"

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
  const std::pair place(topic, ++clock_);
  waiting_.emplace(place, std::move(wake));
  loop_.after(patience, [this, place] {
    std::unique_lock expiry(mutex_);
    const auto waiter = waiting_.extract(place);
    expiry.unlock();
    if (waiter) waiter.mapped()();
  });
}

void Waiters::notify(Topic topic) {
  std::vector<net::Callback> woken;
  {
    const std::scoped_lock lock(mutex_);
    last_news(topic) = ++clock_;
    auto waiter = waiting_.lower_bound({topic, 0});
    for (; waiter != waiting_.end() && waiter->first.first == topic; waiter = waiting_.erase(waiter)) {
      woken.push_back(std::move(waiter->second));
    }
  }
  for (const net::Callback& wake : woken) wake();
}

}  // namespace inspan::server
