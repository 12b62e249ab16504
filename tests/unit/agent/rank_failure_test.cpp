#include <gtest/gtest.h>

#include "agent/supervisor/error_messages.h"
#include "agent/supervisor/graceful_stop.h"
#include "agent/supervisor/python_stack.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr GracePeriod::TimePoint kOrdered{1h};
constexpr GracePeriod::TimePoint kNoTimeLimit = GracePeriod::TimePoint::max();

TEST(GracePeriodTest, AnOrdinaryStopHasTheWholePeriod) {
  GracePeriod grace(StopCause::ordinary, 10s, kOrdered, kNoTimeLimit);
  EXPECT_EQ(grace.ends_at(), kOrdered + 10s);
  EXPECT_FALSE(grace.is_unheeded(kOrdered + 4s));
  EXPECT_TRUE(grace.is_unheeded(kOrdered + 5s));
  grace.observe({.computes = true}, kOrdered + 5s);
  EXPECT_FALSE(grace.is_unheeded(kOrdered + 5s));
  grace.postpone(1min);
  EXPECT_EQ(grace.ends_at(), kOrdered + 70s);
}

TEST(GracePeriodTest, AfterAPeersFailureOnlyWritingKeepsTheWholePeriod) {
  GracePeriod grace(StopCause::peer_failed, 20s, kOrdered, kNoTimeLimit);
  EXPECT_EQ(grace.ends_at(), kOrdered + 750ms);
  grace.observe({.computes = true}, kOrdered + 4900ms);
  EXPECT_EQ(grace.ends_at(), kOrdered + 5s);
  grace.observe({.writes = true}, kOrdered + 5s);
  EXPECT_EQ(grace.ends_at(), kOrdered + 10s);
  grace.observe({.writes = true}, kOrdered + 19s);
  EXPECT_EQ(grace.ends_at(), kOrdered + 20s);
}

TEST(GracePeriodTest, AfterAPeersPauseTheSignalWaitsForTheWritingToEnd) {
  GracePeriod grace(StopCause::peer_paused, 10s, kOrdered, kNoTimeLimit);
  grace.observe({.writes = true}, kOrdered + 3s);
  grace.observe({.computes = true}, kOrdered + 3900ms);
  EXPECT_FALSE(grace.has_begun());
  grace.observe({}, kOrdered + 4s);
  EXPECT_EQ(grace.ends_at(), kOrdered + 14s);

  GracePeriod limited(StopCause::peer_paused, 10s, kOrdered, kOrdered + 2s);
  limited.observe({.writes = true}, kOrdered + 2s);
  EXPECT_TRUE(limited.has_begun());
}

TEST(ErrorMessagesTest, ALostPeerCountsOnlyAsTheFirstError) {
  const std::string gloo = "RuntimeError: [./gloo/transport/tcp/pair.cc:598] Connection closed by peer [10.0.0.2]:7\n";
  EXPECT_TRUE(reports_lost_peer("step 1\n" + gloo + "ChildFailedError: \n"));
  EXPECT_TRUE(reports_lost_peer("RuntimeError: Connection reset by peer\n"));
  EXPECT_TRUE(reports_lost_peer("[rank0]: torch.distributed.DistBackendError: NCCL error in: x\nncclRemoteError: y\n"));
  EXPECT_FALSE(reports_lost_peer("[rank1]: ValueError: a bad batch\n" + gloo));
  EXPECT_FALSE(reports_lost_peer("wandb: Connection reset by peer, retrying\n"));
  EXPECT_FALSE(reports_lost_peer(""));

  EXPECT_EQ(final_exception("Traceback (most recent call last):\n  File x\nKeyError: 3\n"), "KeyError: 3");
  EXPECT_EQ(final_exception("KeyError: 3\nstep 4\n"), std::nullopt);
  EXPECT_EQ(final_exception(gloo), std::nullopt);
}

TEST(PythonStackTest, TakesTheMainThreadsFrames) {
  const auto dump = [](const char* process, const char* frames) {
    return fmt::format(
        "Process {0}: python train.py\nPython v3.11.2 (/usr/bin/python3.11)\n\n"
        "Thread 9{0} (idle): \"Thread-1\"\n    wait (threading.py:320)\n"
        "Thread {0} (idle): \"MainThread\"\n{1}    <module> (train.py:9)\n"
        "Thread 8{0} (idle)\n    run (threading.py:975)\n",
        process, frames);
  };
  const char* reducing = "    all_reduce (torch/distributed/distributed_c10d.py:1541)\n";
  const RankStack waiting = parse_python_stack(dump("1", reducing)).value();
  const RankStack loading = parse_python_stack(dump("2", "    load (train.py:3)\n")).value();
  EXPECT_TRUE(waiting.is_in_collective);
  EXPECT_EQ(parse_python_stack(dump("3", reducing)), waiting);
  EXPECT_FALSE(loading.is_in_collective);
  EXPECT_EQ(loading.place, "load (train.py:3)");
  EXPECT_NE(loading.signature, waiting.signature);
  EXPECT_EQ(parse_python_stack("Error: Failed to find python version from target process\n"), std::nullopt);
}

}  // namespace
}  // namespace inspan::supervisor
