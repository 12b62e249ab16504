#include "base/net/loop.h"

#include <unistd.h>

#include <future>
#include <numeric>
#include <optional>
#include <thread>

#include "base/os/file.h"
#include "unit/loopback.h"

namespace inspan::net {
namespace {

using namespace std::chrono_literals;
using Loops = OnLoopback;

TEST_F(Loops, WorkFromOtherThreadsRunsOnTheLoopsThreadInEachSendersOrder) {
  constexpr int kPosts = 1000;
  std::array<std::vector<int>, 4> seen;
  std::size_t on_own_thread = 0;
  const auto own_thread = std::this_thread::get_id();
  std::vector<std::jthread> senders;
  senders.reserve(seen.size());
  for (std::vector<int>& list : seen) {
    senders.emplace_back([&] {
      for (int number = 0; number < kPosts; ++number) {
        loop.post([&, number] {
          list.push_back(number);
          if (std::this_thread::get_id() == own_thread) ++on_own_thread;
        });
      }
    });
  }
  await([&] { return on_own_thread == seen.size() * kPosts; });
  std::vector<int> in_order(kPosts);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (const std::vector<int>& list : seen) EXPECT_EQ(list, in_order);
}

TEST_F(Loops, AnotherThreadCanDelayWorkAndStopTheLoop) {
  std::promise<std::thread::id> ran_on;
  std::thread runner([&] { loop.run(); });
  loop.after(1ms, [&] { ran_on.set_value(std::this_thread::get_id()); });
  EXPECT_EQ(ran_on.get_future().get(), runner.get_id());
  loop.stop();
  runner.join();
}

TEST_F(Loops, ATimerThatHasExpiredButNotFiredCanStillBeCancelledSetAgainOrDestroyed) {
  std::vector<std::string> fired;
  Timer first(loop);
  Timer cancelled(loop);
  Timer set_again(loop);
  std::optional<Timer> destroyed(std::in_place, loop);
  // All four deadlines have passed when the loop starts, and the first timer's is the earliest.
  first.set(-1s, [&] {
    cancelled.cancel();
    destroyed.reset();
    set_again.set(1ms, [&] { fired.emplace_back("the new callback"); });
  });
  cancelled.set(0s, [&] { fired.emplace_back("cancelled"); });
  set_again.set(0s, [&] { fired.emplace_back("the old callback"); });
  destroyed->set(0s, [&] { fired.emplace_back("destroyed"); });
  await([&] { return !fired.empty(); });
  EXPECT_EQ(fired, std::vector<std::string>{"the new callback"});
}

TEST_F(Loops, ADestroyedWatcherStaysSilentAndLeavesItsDescriptorOpen) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const os::Fd reader(ends[0]);
  const os::Fd writer(ends[1]);
  ASSERT_TRUE(os::write_all(writer.get(), "the pipe", "x"));
  FdWatcher(loop, reader.get()).when_readable([] { ADD_FAILURE() << "the destroyed watcher fired"; });
  bool is_readable = false;
  FdWatcher watcher(loop, reader.get());
  watcher.when_readable([&] { is_readable = true; });
  await([&] { return is_readable; });
}

}  // namespace
}  // namespace inspan::net
