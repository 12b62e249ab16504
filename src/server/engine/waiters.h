// Long polling: requests wait here for something to happen, without a thread each and without polling the store.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>

#include "base/net/loop.h"
#include "base/os/system.h"
#include "core/model/run_id.h"

namespace inspan::server {

// Something that a request can wait for. The kinds `events` and `pods` have no run.
struct Topic {
  enum class Kind : std::uint8_t { run, log, samples, events, pods };

  Kind kind = Kind::run;
  RunId run;

  friend auto operator<=>(const Topic&, const Topic&) = default;
};

// Any thread may use them.
class Waiters {
 public:
  using Sequence = std::uint64_t;

  explicit Waiters(net::Loop& loop) : loop_(loop) {}

  // Returns the current sequence number. Take it before reading the store, so that a notification between the read and
  // the wait is not lost.
  Sequence sequence();

  // Calls `wake` once: at the first notification of the topic after `since`, or after `timeout`. Spurious wake-ups are
  // possible.
  void wait(Topic topic, Sequence since, Duration timeout, net::Callback wake);

  void notify(Topic topic);

 private:
  using WaiterKey = std::pair<Topic, Sequence>;

  struct Waiter {
    net::Callback wake;
    os::Steady::time_point deadline;
  };

  Sequence& last_notified(Topic topic);
  void arm_timer();
  void wake_overdue();

  net::Loop& loop_;
  std::mutex mutex_;
  Sequence sequence_ = 0;
  std::array<Sequence, 4096> last_notified_{};  // Topics share these slots, which bounds the memory.
  std::map<WaiterKey, Waiter> waiting_;
  // One timer serves all the deadlines, so that a waiter that has been woken leaves nothing behind.
  std::set<std::pair<os::Steady::time_point, WaiterKey>> deadlines_;
  os::Steady::time_point timer_due_ = os::Steady::time_point::max();
};

}  // namespace inspan::server
