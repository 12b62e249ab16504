// Requests that wait for something to happen, without a thread each and without polling.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>

#include "base/net/loop.h"
#include "base/os/system.h"

namespace inspan::server {

struct Topic {
  enum class Kind : std::uint8_t { run, log, samples, events, pods };

  Kind kind = Kind::run;
  std::int64_t run = 0;

  friend auto operator<=>(const Topic&, const Topic&) = default;
};

// Safe to use from any thread.
class Waiters {
 public:
  using Ticket = std::uint64_t;

  explicit Waiters(net::Loop& loop) : loop_(loop) {}

  // Taken before looking at the store, so that news between the look and the wait is not missed.
  Ticket ticket();

  // Calls `wake` once: at the first news of the topic since the ticket, or after `patience`. It may be woken for
  // nothing.
  void wait(Topic topic, Ticket since, Duration patience, net::Callback wake);

  void notify(Topic topic);

 private:
  using Place = std::pair<Topic, Ticket>;

  struct Waiter {
    net::Callback wake;
    os::Steady::time_point deadline;
  };

  Ticket& last_news(Topic topic);
  void set_alarm();
  void wake_overdue();

  net::Loop& loop_;
  std::mutex mutex_;
  Ticket clock_ = 0;
  std::array<Ticket, 4096> last_news_{};  // topics share slots, which bounds the memory
  std::map<Place, Waiter> waiting_;
  // One timer serves all of them, so that a waiter that has been woken leaves nothing behind.
  std::set<std::pair<os::Steady::time_point, Place>> deadlines_;
  os::Steady::time_point alarm_ = os::Steady::time_point::max();
};

}  // namespace inspan::server
