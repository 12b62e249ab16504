// A thread-safe, unbounded queue that hands items from any threads to the worker threads that take them in batches.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>
#include <optional>
#include <vector>

namespace inspan::os {

template <class Item>
class Mailbox {
 public:
  void put(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    arrived_.notify_one();
  }

  // Waits for items and returns up to `max_items` of them, or an empty batch after `timeout`. Returns nullopt once the
  // mailbox is closed, even if items are left.
  std::optional<std::vector<Item>> take(std::size_t max_items, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, timeout, [this] { return closed_ || !items_.empty(); });
    if (closed_) return std::nullopt;
    const auto end = items_.begin() + std::min(max_items, items_.size());
    std::vector<Item> taken(std::make_move_iterator(items_.begin()), std::make_move_iterator(end));
    items_.erase(items_.begin(), end);
    return taken;
  }

  void close() {
    {
      const std::scoped_lock lock(mutex_);
      closed_ = true;
    }
    arrived_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Item> items_;
  bool closed_ = false;
};

}  // namespace inspan::os
