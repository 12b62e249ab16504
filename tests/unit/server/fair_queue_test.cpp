#include "server/engine/fair_queue.h"

#include <gtest/gtest.h>

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

struct ManualClock {
  using time_point = std::chrono::steady_clock::time_point;

  static time_point now() { return present; }
  static inline time_point present{1h};
};

class FairQueueTest : public ::testing::Test {
 protected:
  using Queue = FairQueue<char, ManualClock>;

  void put(const WorkOwner& work_owner, std::string_view items, Arrival arrival = Arrival::fresh) {
    for (const char item : items) queue->put(work_owner, item, arrival);
  }

  // Does at most so much of the work that may be done now, and gives it in order. A capital costs ten times as much.
  std::string serve(std::size_t most = 100) {
    std::string served;
    while (served.size() < most) {
      const auto dequeued = queue->take(0ms);
      if (!dequeued) break;
      served += dequeued->item;
      queue->finish(*dequeued, dequeued->item < 'a' ? 100ms : 10ms);
    }
    return served;
  }

  std::shared_ptr<Queue> queue = std::make_shared<Queue>(Queue::Options{.max_running = 1, .throttled_share = 0.25});
  const WorkOwner ann{"ann"};
  const WorkOwner bob{"bob"};
};

TEST_F(FairQueueTest, AFloodWaitsBehindItself) {
  put(ann, std::string(50, 'a'));
  EXPECT_EQ(serve(20), std::string(20, 'a'));
  put(bob, "b");
  EXPECT_EQ(serve(1), "b");
}

TEST_F(FairQueueTest, OwnersGetEqualTimeAndNotEqualItems) {
  put(ann, "AAA");
  put(bob, std::string(30, 'b'));
  EXPECT_EQ(serve(22), "AbbbbbbbbbbAbbbbbbbbbb");
}

TEST_F(FairQueueTest, AnOwnerSavesUpNoTimeWhileItIsQuiet) {
  put(ann, std::string(50, 'a'));
  serve(40);
  put(bob, std::string(10, 'b'));
  EXPECT_EQ(std::ranges::count(serve(9), 'a'), 4);
}

TEST_F(FairQueueTest, AnOwnerLeavesAThreadForOthers) {
  put(ann, "aa");
  const auto first = queue->take(0ms);
  put(bob, "b");
  EXPECT_EQ(serve(), "b");
  queue->finish(*first, 1ms);
  EXPECT_EQ(serve(), "a");
}

TEST_F(FairQueueTest, AThrottledOwnerGetsItsShareOfTheTime) {
  put({"ann", true}, std::string(100, 'a'));
  EXPECT_EQ(serve().size(), 11U);
  put(bob, "b");
  EXPECT_EQ(serve(), "b");
  ManualClock::present += 200ms;
  EXPECT_EQ(serve().size(), 5U);
}

TEST_F(FairQueueTest, AnOwnerWithMuchInProgressFinishesThatFirst) {
  auto held = queue->charge_memory(ann, MemoryKind::in_progress, Queue::kMaxMemoryPerOwner);
  put(ann, "n");
  put(ann, "c", Arrival::continuing);
  EXPECT_EQ(serve(), "c");
  held.reset();
  EXPECT_EQ(serve(), "n");
}

TEST_F(FairQueueTest, AnOwnerWhoseAnswersAreNotReadMakesNoMore) {
  auto held = queue->charge_memory(ann, MemoryKind::unsent, Queue::kMaxMemoryPerOwner);
  put(ann, "c", Arrival::continuing);
  put(bob, "b");
  EXPECT_EQ(serve(), "b");
  held.reset();
  EXPECT_EQ(serve(), "c");
}

TEST_F(FairQueueTest, EvictingIdleOwnersKeepsThoseThatHoldMemory) {
  const auto held = queue->charge_memory(ann, MemoryKind::unsent, Queue::kMaxMemoryPerOwner);
  for (int address = 0; address < 1000; ++address) {
    put({std::to_string(address)}, "s");
    EXPECT_EQ(serve(), "s");
  }
  put(ann, "a");
  EXPECT_EQ(serve(), "");
}

}  // namespace
}  // namespace inspan::server
