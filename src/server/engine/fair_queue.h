// Hands work to threads by start-time fair queueing: the lane that has had the least of their CPU time goes next, so a
// flood of work waits only behind itself.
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

// It must be owned by a shared_ptr. Any thread may use it.
template <class Item, class Clock>
class FairQueue : public std::enable_shared_from_this<FairQueue<Item, Clock>> {
 public:
  // A lane may hold so much memory of each kind before its work waits.
  static constexpr Bytes kMaxHeld = kMegabyte * 32;

  struct Rules {
    int max_running = 1;     // A named lane has at most so many turns at one time.
    double paced_share = 1;  // Paced work gets this part of one thread's time in each lane.
  };

  struct Turn {
    Item item;
    Lane lane;
    CpuTime estimate{};  // This is what the lane's work has lately cost.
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

  // Gives nothing once `patience` is over or the queue is closed. Every turn must be passed to `finish`.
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

  // Counts that memory against the lane until the result is dropped.
  std::shared_ptr<void> hold(const Lane& lane, Held kind, Bytes size) {
    if (lane.name.empty()) return nullptr;
    add_held(lane.name, kind, size);
    return {nullptr, [queue = this->weak_from_this(), name = lane.name, kind, size](void* /*unused*/) {
              if (const auto alive = queue.lock()) alive->add_held(name, kind, size * -1);
            }};
  }

  // Drops the work that waits.
  void close() {
    std::map<std::string, State> dropped;  // An item may have a hold, so it must be destroyed after the lock is gone.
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

  // A paced lane that has been quiet may use at once its share of so long a time.
  static constexpr Duration kBurst{400};
  static constexpr Duration kLongestPause = std::chrono::seconds(5);

  struct Waiting {
    Item item;
    bool is_paced = false;
  };

  struct State {
    std::deque<Waiting> continuing;
    std::deque<Waiting> fresh;
    CpuTime used{};
    CpuTime estimate = std::chrono::microseconds(100);
    TimePoint not_before;
    int running = 0;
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
    // This thread may have been the only one that was watching for the end of another lane's pause.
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

  // Strangers have a lane for each address, so lanes must not be kept for ever.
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
  std::vector<Entry*> ready_;  // These lanes have work waiting.
  std::size_t lanes_after_forgetting_ = 0;
  CpuTime virtual_time_{};
  bool closed_ = false;
};

}  // namespace inspan::server
