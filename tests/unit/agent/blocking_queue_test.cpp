#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include <gmock/gmock.h>

#include "unit/agent/support.h"

namespace inspan::agent {
namespace {

using BlockingQueueTest = OnLoop;

TEST_F(BlockingQueueTest, WorkRunsOffTheLoopAndItsResultsComeBackOnTheLoopInOrder) {
  BlockingQueue queue(loop);
  const std::thread::id loops_thread = std::this_thread::get_id();
  std::vector<int> results;
  for (const int number : {1, 2, 3}) {
    queue.run(
        [=] {
          EXPECT_NE(std::this_thread::get_id(), loops_thread);
          return std::make_unique<int>(number);
        },
        [&](std::unique_ptr<int> result) {
          EXPECT_EQ(std::this_thread::get_id(), loops_thread);
          results.push_back(*result);
        });
  }
  drain(queue);
  EXPECT_THAT(results, testing::ElementsAre(1, 2, 3));
}

TEST_F(BlockingQueueTest, AHungCallHoldsUpOnlyItsOwnQueue) {
  std::atomic<bool> has_run = false;
  BlockingQueue stuck(loop);
  BlockingQueue other(loop);
  HungDisk disk;
  stuck.post(disk.call());
  stuck.post([&] { has_run = true; });
  drain(other);
  EXPECT_FALSE(has_run);

  disk.release();
  drain(stuck);
  EXPECT_TRUE(has_run);
}

TEST_F(BlockingQueueTest, AQueueCanBeDestroyedDuringAHungCallAndThenRunsNothingMore) {
  HungDisk disk;
  auto witness = std::make_shared<int>();
  const std::weak_ptr<int> is_held = witness;
  {
    BlockingQueue queue(loop);
    queue.post(disk.call(), [] { ADD_FAILURE() << "the owner is gone"; });
    queue.post([held = std::move(witness)] { ADD_FAILURE() << "the queue is gone"; });
  }
  disk.release();
  // The thread drops the remaining tasks as it ends.
  EXPECT_TRUE(eventually([&] { return is_held.expired(); }));
}

TEST_F(BlockingQueueTest, AResultThatIsAlreadyOnItsWayIsDroppedWithTheQueue) {
  std::promise<void> has_posted;
  std::optional<BlockingQueue> queue(std::in_place, loop);
  queue->post([] {}, [] { ADD_FAILURE() << "the owner is gone"; });
  queue->post([&] { has_posted.set_value(); });
  has_posted.get_future().wait();
  queue.reset();

  BlockingQueue later(loop);
  drain(later);
}

}  // namespace
}  // namespace inspan::agent
