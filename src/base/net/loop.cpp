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

struct Loop::Impl {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running = asio::make_work_guard(context);
  std::list<asio::signal_set> signal_sets;
};

Loop::Loop() : impl_(std::make_unique<Impl>()) {}
Loop::~Loop() = default;

void Loop::run() {
  impl_->context.run();
}

void Loop::run_until(const std::function<bool()>& done) {
  while (!done() && impl_->context.run_one() > 0) {
  }
}

void Loop::stop() {
  impl_->context.stop();
}

void Loop::post(Callback work) {
  asio::post(impl_->context, std::move(work));
}

void Loop::after(Duration delay, Callback work) {
  auto timer = std::make_shared<asio::steady_timer>(impl_->context, delay);
  timer->async_wait([timer, work = std::move(work)](const error_code& /*unused*/) { work(); });
}

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handle) {
  asio::signal_set& set = impl_->signal_sets.emplace_back(impl_->context);
  for (const int signal : signals) set.add(signal);
  await_signal(set, std::move(handle));
}

asio::io_context& Loop::context() {
  return impl_->context;
}

struct Timer::Impl {
  explicit Impl(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  std::uint64_t generation =
      0;  // Identifies the current wait, since Asio cannot cancel a wait that has already expired.
};

Timer::Timer(Loop& loop) : impl_(std::make_shared<Impl>(loop.context())) {}
Timer::~Timer() = default;

void Timer::set(Duration delay, Callback fire) {
  impl_->timer.expires_after(delay);
  impl_->timer.async_wait([weak = std::weak_ptr(impl_), generation = ++impl_->generation,
                           fire = std::move(fire)](const error_code& /*unused*/) {
    if (const auto impl = weak.lock(); impl && impl->generation == generation) fire();
  });
}

void Timer::cancel() {
  ++impl_->generation;
  impl_->timer.cancel();
}

struct FdWatcher::Impl : std::enable_shared_from_this<Impl> {
  Impl(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(asio::posix::descriptor_base::wait_type kind, Callback fire) {
    descriptor.async_wait(kind, [weak = weak_from_this(), fire = std::move(fire)](const error_code& /*unused*/) {
      if (!weak.expired()) fire();
    });
  }

  asio::posix::stream_descriptor descriptor;
};

FdWatcher::FdWatcher(Loop& loop, int fd) : impl_(std::make_shared<Impl>(loop.context(), fd)) {}

FdWatcher::~FdWatcher() {
  impl_->descriptor.release();
}

void FdWatcher::when_readable(Callback fire) {
  impl_->wait(asio::posix::descriptor_base::wait_read, std::move(fire));
}

void FdWatcher::when_writable(Callback fire) {
  impl_->wait(asio::posix::descriptor_base::wait_write, std::move(fire));
}

}  // namespace inspan::net
