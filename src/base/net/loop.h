// One thread's event loop: posted work, timers, descriptors and signals.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/types/quantity.h"

namespace boost::asio {
class io_context;
}

namespace inspan::net {

using Callback = std::function<void()>;

// An event loop over Boost.Asio. Its callbacks all run on the thread that calls `run`.
class Loop {
 public:
  Loop();
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Runs callbacks until `stop` is called.
  void run();
  void run_until(const std::function<bool()>& done);

  // These three functions may be called from any thread.
  void stop();
  void post(Callback work);
  void after(Duration delay, Callback work);

  // Calls `handle` for each of these signals, for as long as the loop lives.
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handle);

  boost::asio::io_context& context();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// A one-shot timer on a loop. Its callback never fires once the timer has been cancelled, set again or destroyed.
class Timer {
 public:
  explicit Timer(Loop& loop);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void set(Duration delay, Callback fire);
  void cancel();

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

// Waits until a descriptor is readable or writable, and fires once for each wait. The caller owns the descriptor, which
// must outlive the watcher. No callback fires once the watcher is destroyed.
class FdWatcher {
 public:
  FdWatcher(Loop& loop, int fd);
  ~FdWatcher();
  FdWatcher(const FdWatcher&) = delete;
  FdWatcher& operator=(const FdWatcher&) = delete;

  void when_readable(Callback fire);
  void when_writable(Callback fire);

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace inspan::net
