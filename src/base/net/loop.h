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

class Loop {
 public:
  Loop();
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Until `stop`.
  void run();
  void run_until(const std::function<bool()>& done);

  // These three may be called from any thread.
  void stop();
  void post(Callback work);
  void after(Duration delay, Callback work);

  // For as long as the loop lives.
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handle);

  boost::asio::io_context& context();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Never fires once it has been cancelled, set again or destroyed.
class Timer {
 public:
  explicit Timer(Loop& loop);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void set(Duration delay, Callback fire);
  void cancel();

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

// Waits on a descriptor that someone else owns, and that must outlive it. Never fires once destroyed.
class Watch {
 public:
  Watch(Loop& loop, int fd);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  void when_readable(Callback fire);
  void when_writable(Callback fire);

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

}  // namespace inspan::net
