// A work queue with start-time fair queueing. The WorkOwner that has had the least CPU time goes next, so a flood of
// work waits only behind itself. The engine, the request pool and the forecaster each have one.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/types/quantity.h"
#include "server/engine/work_owner.h"

namespace inspan::server {

// A FairQueue must be owned by a shared_ptr. Any thread may use it.
template <class Item, class Clock>
class FairQueue : public std::enable_shared_from_this<FairQueue<Item, Clock>> {
 public:
  // Once an owner is charged so much memory of one MemoryKind, its work waits.
  static constexpr Bytes kMaxHeld = kMegabyte * 32;

  struct Rules {
    int max_running = 1;  // The most items of one named owner that may be in progress at once.
    double paced_share = 1;  // The part of one thread's time that each throttled owner gets.
  };

  // An item that has been handed to a thread.
  struct Turn {
    Item item;
    Lane lane;
    CpuTime estimate{};  // What the owner's items have lately cost. It is charged now, and `finish` corrects it.
  };

  explicit FairQueue(Rules rules) : rules_(rules) {}

  void put(const Lane& lane, Item item, Arrival arrival = Arrival::fresh) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    forget_idle_lanes();
    Entry& entry = *lanes_.try_emplace(lane.name).first;
    State& state = entry.second;
    if (state.is_empty()) {
      state.used = std::max(state.used, virtual_time_);
      ready_.push_back(&entry);
    }
    (arrival == Arrival::fresh ? state.fresh : state.continuing).push_back({std::move(item), lane.is_paced});
    if (may_run(entry)) changed_.notify_one();
  }

  // Waits for the next item. Returns nothing once `timeout` has passed or the queue is closed. Every item that is
  // returned must be passed to `finish`.
  std::optional<Turn> take(Duration patience) {
    std::unique_lock lock(mutex_);
    const TimePoint deadline = Clock::now() + patience;
    while (!closed_) {
      const TimePoint now = Clock::now();
      TimePoint wake = deadline;
      Entry* next = nullptr;
      for (Entry* entry : ready_) {
        if (!may_run(*entry)) continue;
        if (entry->second.not_before > now) {
          wake = std::min(wake, entry->second.not_before);
        } else if (next == nullptr || entry->second.used < next->second.used) {
          next = entry;
        }
      }
      if (next != nullptr) return begin_turn(*next);
      if (now >= deadline) break;
      changed_.wait_for(lock, wake - now);
    }
    return std::nullopt;
  }

  // Charges the item's owner the CPU time that the item really took.
  void finish(const Turn& turn, CpuTime spent) {
    const std::scoped_lock lock(mutex_);
    const auto found = lanes_.find(turn.lane.name);
    if (found == lanes_.end()) return;
    State& state = found->second;
    --state.running;
    state.used += spent - turn.estimate;
    state.estimate += (spent - state.estimate) / 4;
    if (!turn.lane.is_paced) return;
    const TimePoint now = Clock::now();
    const auto owed = std::chrono::duration_cast<CpuTime>(spent / rules_.paced_share);
    state.not_before = std::min(std::max(state.not_before, now - kBurst) + owed, now + kLongestPause);
  }

  // Charges that memory to the owner until the returned handle is dropped.
  std::shared_ptr<void> hold(const Lane& lane, Held kind, Bytes size) {
    if (lane.name.empty()) return nullptr;
    add_held(lane.name, kind, size);
    return {nullptr, [queue = this->weak_from_this(), name = lane.name, kind, size](void* /*unused*/) {
              if (const auto alive = queue.lock()) alive->add_held(name, kind, size * -1);
            }};
  }

  // Closes the queue, and drops the work that waits in it.
  void close() {
    // An item may have a memory charge, whose release takes the lock, so items are destroyed after the lock is gone.
    std::map<std::string, State> dropped;
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    ready_.clear();
    dropped.swap(lanes_);
    changed_.notify_all();
  }

  bool is_closed() const {
    const std::scoped_lock lock(mutex_);
    return closed_;
  }

 private:
  using TimePoint = typename Clock::time_point;

  // A throttled owner that has been quiet may use at once its part of so long a time.
  static constexpr Duration kBurst{400};
  static constexpr Duration kLongestPause = std::chrono::seconds(5);

  struct Waiting {
    Item item;
    bool is_paced = false;
  };

  struct State {
    std::deque<Waiting> continuing;
    std::deque<Waiting> fresh;
    // The owner's virtual time: the CPU time that it has been charged, raised to the queue's when it becomes active.
    CpuTime used{};
    CpuTime estimate = std::chrono::microseconds(100);
    // A throttled owner's work waits until this time.
    TimePoint not_before;
    int running = 0;
    // The memory that is charged to the owner, by MemoryKind.
    std::array<Bytes, 2> held;

    bool is_empty() const { return continuing.empty() && fresh.empty(); }
    bool is_over(Held kind) const { return held.at(static_cast<std::size_t>(kind)) >= kMaxHeld; }
  };

  using Entry = std::pair<const std::string, State>;

  bool may_run(const Entry& entry) const {
    const auto& [name, state] = entry;
    if (state.is_empty() || state.is_over(Held::unsent)) return false;
    if (!name.empty() && state.running >= rules_.max_running) return false;
    return !state.continuing.empty() || !state.is_over(Held::in_progress);
  }

  Turn begin_turn(Entry& entry) {
    State& state = entry.second;
    std::deque<Waiting>& from = state.continuing.empty() ? state.fresh : state.continuing;
    Turn turn{std::move(from.front().item), {entry.first, from.front().is_paced}, state.estimate};
    from.pop_front();
    if (state.is_empty()) std::erase(ready_, &entry);
    ++state.running;
    virtual_time_ = std::max(virtual_time_, state.used);
    state.used += state.estimate;
    // Another thread is woken, since this one may have been the only one that was timing the end of a throttled owner's
    // delay.
    if (std::ranges::any_of(ready_, [&](const Entry* each) { return may_run(*each); })) changed_.notify_one();
    return turn;
  }

  void add_held(const std::string& name, Held kind, Bytes size) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    Entry& entry = *lanes_.try_emplace(name).first;
    const bool could_run = may_run(entry);
    entry.second.held.at(static_cast<std::size_t>(kind)) += size;
    if (!could_run && may_run(entry)) changed_.notify_one();
  }

  // Evicts the owners that have no work and no charges. Each address of an anonymous caller is an owner, so owners must
  // not be kept for ever.
  void forget_idle_lanes() {
    constexpr std::size_t kAlwaysKept = 256;
    if (lanes_.size() < std::max(kAlwaysKept, 2 * lanes_after_forgetting_)) return;
    std::erase_if(lanes_, [now = Clock::now()](const Entry& entry) {
      const State& state = entry.second;
      return state.is_empty() && state.running == 0 && state.held == std::array<Bytes, 2>() && state.not_before <= now;
    });
    lanes_after_forgetting_ = lanes_.size();
  }

  const Rules rules_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, State> lanes_;
  std::vector<Entry*> ready_;  // The owners that have work waiting.
  std::size_t lanes_after_forgetting_ = 0;
  CpuTime virtual_time_{};
  bool closed_ = false;
};

}  // namespace inspan::server
