// The few utilities that the share library has in place of libstdc++, which a job's image may lack or have in any
// version.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <new>

#include <boost/unordered/unordered_flat_map.hpp>

namespace inspan::share {

inline constexpr std::int64_t kMegabyte = std::int64_t{1} << 20;
inline constexpr std::int64_t kMillisecond = 1'000'000;  // All times in the library are in nanoseconds.
inline constexpr std::int64_t kSecond = 1000 * kMillisecond;

inline std::int64_t now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline timespec timespec_of(std::int64_t time) {
  return {time / kSecond, time % kSecond};
}

inline void pause(std::int64_t time) {
  const timespec span = timespec_of(time);
  ::nanosleep(&span, nullptr);
}

struct Mutex {
  void lock() { ::pthread_mutex_lock(&mutex); }
  void unlock() { ::pthread_mutex_unlock(&mutex); }

  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

// A scope in which a locked mutex is released.
class ScopedUnlock {
 public:
  explicit ScopedUnlock(Mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
  ~ScopedUnlock() { mutex_.lock(); }
  ScopedUnlock(const ScopedUnlock&) = delete;
  ScopedUnlock& operator=(const ScopedUnlock&) = delete;

 private:
  Mutex& mutex_;
};

template <class Key, class Value>
using Map = boost::unordered_flat_map<Key, Value>;

// A lazy singleton for each process. The object is made at its first use, which may come before any of the library's
// constructors has run. It is never destroyed, since other threads run on while a process exits. A forked child makes
// its own, after `T::close_after_fork` has closed the parent's files there.
template <class T>
class PerProcess {
 public:
  static T& get() {
    T* const made = item.load(std::memory_order_acquire);
    return made != nullptr ? *made : make();
  }

  static T* if_made() { return item.load(std::memory_order_acquire); }

 private:
  static T& make() {
    mutex.lock();
    if (item == nullptr) item = new T;
    if (!forks_watched) ::pthread_atfork(nullptr, nullptr, forget);
    forks_watched = true;
    mutex.unlock();
    return *item;
  }

  static void forget() {
    mutex = {};
    T* const parents = item.exchange(nullptr);
    if constexpr (requires { parents->close_after_fork(); }) {
      if (parents != nullptr) parents->close_after_fork();
    }
  }

  static constinit inline std::atomic<T*> item = nullptr;
  static constinit inline Mutex mutex;
  static constinit inline bool forks_watched = false;
};

}  // namespace inspan::share
