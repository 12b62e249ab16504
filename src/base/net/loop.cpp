#include "base/net/loop.h"

#include <list>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace inspan::net {
namespace asio = boost::asio;
using boost::system::error_code;

namespace {

void await_signal(asio::signal_set& signals, std::function<void(int)> handle) {
  signals.async_wait([&signals, handle = std::move(handle)](const error_code& failure, int signal) {
    if (failure) return;
    await_signal(signals, handle);
    handle(signal);
  });
}

}  // namespace

struct Loop::Parts {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running = asio::make_work_guard(context);
  std::list<asio::signal_set> signal_sets;
};

Loop::Loop() : parts_(std::make_unique<Parts>()) {}
Loop::~Loop() = default;

void Loop::run() {
  parts_->context.run();
}

void Loop::run_until(const std::function<bool()>& done) {
  while (!done() && parts_->context.run_one() > 0) {
  }
}

void Loop::stop() {
  parts_->context.stop();
}

void Loop::post(Callback work) {
  asio::post(parts_->context, std::move(work));
}

void Loop::after(Duration delay, Callback work) {
  auto timer = std::make_shared<asio::steady_timer>(parts_->context, delay);
  timer->async_wait([timer, work = std::move(work)](const error_code& /*unused*/) { work(); });
}

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handle) {
  asio::signal_set& set = parts_->signal_sets.emplace_back(parts_->context);
  for (const int signal : signals) set.add(signal);
  await_signal(set, std::move(handle));
}

asio::io_context& Loop::context() {
  return parts_->context;
}

struct Timer::Parts {
  explicit Parts(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  std::uint64_t setting = 0;  // Identifies the current wait, since Asio cannot cancel a wait that has already expired.
};

Timer::Timer(Loop& loop) : parts_(std::make_shared<Parts>(loop.context())) {}
Timer::~Timer() = default;

void Timer::set(Duration delay, Callback fire) {
  parts_->timer.expires_after(delay);
  parts_->timer.async_wait([weak = std::weak_ptr(parts_), setting = ++parts_->setting,
                            fire = std::move(fire)](const error_code& /*unused*/) {
    if (const auto parts = weak.lock(); parts && parts->setting == setting) fire();
  });
}

void Timer::cancel() {
  ++parts_->setting;
  parts_->timer.cancel();
}

struct Watch::Parts : std::enable_shared_from_this<Parts> {
  Parts(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(asio::posix::descriptor_base::wait_type kind, Callback fire) {
    descriptor.async_wait(kind, [weak = weak_from_this(), fire = std::move(fire)](const error_code& /*unused*/) {
      if (!weak.expired()) fire();
    });
  }

  asio::posix::stream_descriptor descriptor;
};

Watch::Watch(Loop& loop, int fd) : parts_(std::make_shared<Parts>(loop.context(), fd)) {}

Watch::~Watch() {
  parts_->descriptor.release();
}

void Watch::when_readable(Callback fire) {
  parts_->wait(asio::posix::descriptor_base::wait_read, std::move(fire));
}

void Watch::when_writable(Callback fire) {
  parts_->wait(asio::posix::descriptor_base::wait_write, std::move(fire));
}

}  // namespace inspan::net
