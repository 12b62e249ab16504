#include "base/net/connection_budget.h"

#include <sys/socket.h>

#include <deque>
#include <thread>

#include "base/os/file.h"
#include "unit/loopback.h"

namespace inspan::net {
namespace {

class ConnectionBudgets : public OnLoopback {
 protected:
  void TearDown() override { limit_anonymous_connections(1024); }

  ConnectionSlot& admit(const std::string& address) {
    return slots.emplace_back(address, -1, loop, [this, index = slots.size()] { evicted.push_back(index); });
  }

  std::deque<ConnectionSlot> slots;
  std::vector<std::size_t> evicted;
};

TEST_F(ConnectionBudgets, TheAddressWithTheMostAnonymousConnectionsLosesItsOldest) {
  limit_anonymous_connections(3);
  for (const char* address : {"quiet", "noisy", "noisy", "noisy", "new"}) admit(address);
  EXPECT_EQ(evicted, (std::vector<std::size_t>{1, 2}));
}

TEST_F(ConnectionBudgets, AnonymousConnectionsDoNotEvictBusyIdleOrPinnedOnes) {
  limit_anonymous_connections(1);
  admit("host").begin_request("ann");
  admit("host").begin_request("ann");
  slots.back().end_request();
  admit("host").pin();
  for (int count = 0; count < 3; ++count) admit("host");
  EXPECT_EQ(evicted, (std::vector<std::size_t>{3, 4}));
}

TEST_F(ConnectionBudgets, ACallersLimitHoldsAcrossThreadsAndLeavesOtherCallersAlone) {
  constexpr int kLimit = 3;
  for (int count = 0; count < 8; ++count) admit("host");
  std::atomic<int> begun = 0;
  {
    std::deque<std::jthread> threads;
    for (ConnectionSlot& slot : slots)
      threads.emplace_back([&] { begun += slot.begin_request("ann", kLimit) ? 1 : 0; });
  }
  EXPECT_EQ(begun, kLimit);
  EXPECT_TRUE(admit("host").begin_request("bob", kLimit));
  for (ConnectionSlot& slot : slots) slot.end_request();
  EXPECT_TRUE(admit("host").begin_request("ann", kLimit));
}

TEST_F(ConnectionBudgets, ACallerWithTooManyIdleConnectionsLosesTheOldest) {
  for (int count = 0; count < 2; ++count) {
    admit("host").begin_request("ann", 1);
    slots.back().end_request();
  }
  EXPECT_FALSE(slots[0].is_open());
  EXPECT_TRUE(slots[1].is_open());
}

TEST_F(ConnectionBudgets, AConnectionOfAnotherLoopIsShutDownAndLeftForThatLoopToClose) {
  limit_anonymous_connections(1);
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  const Loop other;
  const ConnectionSlot slot("host", ours.get(), other, [] { ADD_FAILURE() << "the wrong thread closed it"; });
  admit("host");
  EXPECT_FALSE(slot.is_open());
  char byte = 0;
  EXPECT_EQ(::recv(theirs.get(), &byte, 1, MSG_DONTWAIT), 0);
}

TEST(BodyBudgets, AHolderAtItsLimitWaitsUntilOneOfItsBodiesIsDropped) {
  auto first = reserve_body("ann", false, kMegabyte * 16);
  const auto second = reserve_body("ann", false, kMegabyte * 16);
  ASSERT_TRUE(first && second);
  EXPECT_FALSE(reserve_body("ann", false, Bytes{1}));
  first.reset();
  EXPECT_TRUE(reserve_body("ann", false, kMegabyte * 16));
}

TEST(BodyBudgets, AFullBudgetStillTakesOneBodyFromEachUserAndOneSmallBodyFromEachAddress) {
  std::vector<std::shared_ptr<void>> held;
  for (const char* name : {"a", "b", "c", "d"}) held.push_back(reserve_body(name, false, kMegabyte * 32));
  EXPECT_FALSE(reserve_body("address", true, kMegabyte));
  EXPECT_TRUE(reserve_body("address", true, kKilobyte));
  const auto only = reserve_body("ann", false, kMegabyte * 8);
  EXPECT_TRUE(only);
  EXPECT_FALSE(reserve_body("ann", false, kKilobyte));
}

}  // namespace
}  // namespace inspan::net
