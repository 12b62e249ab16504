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
  static constexpr Bytes kMaxMemoryPerOwner = kMegabyte * 32;

  struct Options {
    int max_running = 1;         // The most items of one named owner that may be in progress at once.
    double throttled_share = 1;  // The part of one thread's time that each throttled owner gets.
  };

  // An item that has been handed to a thread.
  struct Dequeued {
    Item item;
    WorkOwner work_owner;
    CpuTime estimate{};  // What the owner's items have lately cost. It is charged now, and `finish` corrects it.
  };

  explicit FairQueue(Options options) : options_(options) {}

  void put(const WorkOwner& work_owner, Item item, Arrival arrival = Arrival::fresh) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    evict_idle_owners();
    Entry& entry = *owners_.try_emplace(work_owner.name).first;
    OwnerState& state = entry.second;
    if (state.is_empty()) {
      state.used = std::max(state.used, virtual_time_);
      ready_.push_back(&entry);
    }
    (arrival == Arrival::fresh ? state.fresh : state.continuing).push_back({std::move(item), work_owner.is_throttled});
    if (may_run(entry)) changed_.notify_one();
  }

  // Waits for the next item. Returns nothing once `timeout` has passed or the queue is closed. Every item that is
  // returned must be passed to `finish`.
  std::optional<Dequeued> take(Duration timeout) {
    std::unique_lock lock(mutex_);
    const TimePoint deadline = Clock::now() + timeout;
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
      if (next != nullptr) return dequeue(*next);
      if (now >= deadline) break;
      changed_.wait_for(lock, wake - now);
    }
    return std::nullopt;
  }

  // Charges the item's owner the CPU time that the item really took.
  void finish(const Dequeued& dequeued, CpuTime spent) {
    const std::scoped_lock lock(mutex_);
    const auto found = owners_.find(dequeued.work_owner.name);
    if (found == owners_.end()) return;
    OwnerState& state = found->second;
    --state.running;
    state.used += spent - dequeued.estimate;
    state.estimate += (spent - state.estimate) / 4;
    if (!dequeued.work_owner.is_throttled) return;
    const TimePoint now = Clock::now();
    const auto owed = std::chrono::duration_cast<CpuTime>(spent / options_.throttled_share);
    state.not_before = std::min(std::max(state.not_before, now - kBurst) + owed, now + kMaxThrottleDelay);
  }

  // Charges that memory to the owner until the returned handle is dropped.
  std::shared_ptr<void> charge_memory(const WorkOwner& work_owner, MemoryKind kind, Bytes size) {
    if (work_owner.name.empty()) return nullptr;
    add_memory(work_owner.name, kind, size);
    return {nullptr, [queue = this->weak_from_this(), name = work_owner.name, kind, size](void* /*unused*/) {
              if (const auto alive = queue.lock()) alive->add_memory(name, kind, size * -1);
            }};
  }

  // Closes the queue, and drops the work that waits in it.
  void close() {
    // An item may have a memory charge, whose release takes the lock, so items are destroyed after the lock is gone.
    std::map<std::string, OwnerState> dropped;
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    ready_.clear();
    dropped.swap(owners_);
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
  static constexpr Duration kMaxThrottleDelay = std::chrono::seconds(5);

  struct QueuedItem {
    Item item;
    bool is_throttled = false;
  };

  struct OwnerState {
    std::deque<QueuedItem> continuing;
    std::deque<QueuedItem> fresh;
    // The owner's virtual time: the CPU time that it has been charged, raised to the queue's when it becomes active.
    CpuTime used{};
    CpuTime estimate = std::chrono::microseconds(100);
    // A throttled owner's work waits until this time.
    TimePoint not_before;
    int running = 0;
    // The memory that is charged to the owner, by MemoryKind.
    std::array<Bytes, 2> memory;

    bool is_empty() const { return continuing.empty() && fresh.empty(); }
    bool is_over(MemoryKind kind) const { return memory.at(static_cast<std::size_t>(kind)) >= kMaxMemoryPerOwner; }
  };

  using Entry = std::pair<const std::string, OwnerState>;

  bool may_run(const Entry& entry) const {
    const auto& [name, state] = entry;
    if (state.is_empty() || state.is_over(MemoryKind::unsent)) return false;
    if (!name.empty() && state.running >= options_.max_running) return false;
    return !state.continuing.empty() || !state.is_over(MemoryKind::in_progress);
  }

  Dequeued dequeue(Entry& entry) {
    OwnerState& state = entry.second;
    std::deque<QueuedItem>& from = state.continuing.empty() ? state.fresh : state.continuing;
    Dequeued dequeued{std::move(from.front().item), {entry.first, from.front().is_throttled}, state.estimate};
    from.pop_front();
    if (state.is_empty()) std::erase(ready_, &entry);
    ++state.running;
    virtual_time_ = std::max(virtual_time_, state.used);
    state.used += state.estimate;
    // Another thread is woken, since this one may have been the only one that was timing the end of a throttled owner's
    // delay.
    if (std::ranges::any_of(ready_, [&](const Entry* each) { return may_run(*each); })) changed_.notify_one();
    return dequeued;
  }

  void add_memory(const std::string& name, MemoryKind kind, Bytes size) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    Entry& entry = *owners_.try_emplace(name).first;
    const bool could_run = may_run(entry);
    entry.second.memory.at(static_cast<std::size_t>(kind)) += size;
    if (!could_run && may_run(entry)) changed_.notify_one();
  }

  // Evicts the owners that have no work and no charges. Each address of an anonymous caller is an owner, so owners must
  // not be kept for ever.
  void evict_idle_owners() {
    constexpr std::size_t kAlwaysKept = 256;
    if (owners_.size() < std::max(kAlwaysKept, 2 * owners_after_eviction_)) return;
    std::erase_if(owners_, [now = Clock::now()](const Entry& entry) {
      const OwnerState& state = entry.second;
      return state.is_empty() && state.running == 0 && state.memory == std::array<Bytes, 2>() &&
             state.not_before <= now;
    });
    owners_after_eviction_ = owners_.size();
  }

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, OwnerState> owners_;
  std::vector<Entry*> ready_;  // The owners that have work waiting.
  std::size_t owners_after_eviction_ = 0;
  CpuTime virtual_time_{};
  bool closed_ = false;
};

}  // namespace inspan::server
