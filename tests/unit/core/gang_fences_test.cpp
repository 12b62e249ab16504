// When the server gives up a gang's job on a silent node, and when it leaves the gang alone.
#include "core/policy/gang_fence.h"
#include "unit/core/training.h"

namespace inspan::testing {
namespace {

class GangFences : public Training {
 protected:
  void SetUp() override { join_nodes(3); }

  void miss(RunId id, int witness, int missed) {
    tell(id, witness, [&](Progress& progress) { progress.unreachable = {missed}; });
  }
};

TEST_F(GangFences, OnlyAGangWithLeasesOnAgentsThatKnowFencesHasOne) {
  EXPECT_TRUE(job(submit(retried(on_nodes(3, gpus(1))))).fenced);
  EXPECT_FALSE(job(submit(retried(gpus(1)))).fenced);
  EXPECT_FALSE(job(submit(on_nodes(3, gpus(1)))).fenced);
  agents.at("c").hello.supports_recovery = false;
  dial("c");
  EXPECT_FALSE(job(submit(retried(on_nodes(3, gpus(1))))).fenced);
}

TEST_F(GangFences, ADeadNodesJobIsReplacedOneFenceWaitAfterItsPeerHasLeft) {
  const RunId id = started(training_on(2));
  cut("b");
  pass(4s);
  miss(id, 0, 1);
  EXPECT_EQ(run(id).reason, "job 1 on b: interrupted: neither the server nor its peers can reach the node");
  EXPECT_EQ(job(id, 0).stop_cause, StopCause::peer_failed);
  pass(1min);
  EXPECT_TRUE(job(id, 1).live()) << "job 0 may still be answering it";
  tell(id, 0, [](Progress& progress) { progress.left_gang = true; });
  pass(2s);
  obey_stops(id);
  pass(kFenceWait - 2s - 1ms);
  EXPECT_TRUE(job(id, 1).live());
  pass(1ms);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
}

TEST_F(GangFences, ACutFromTheServerAloneRestartsNothingHoweverLongItLasts) {
  const RunId id = started(training_on(2));
  cut("b");
  pass(24h);
  dial("b");
  EXPECT_EQ(status(id), Status::running);
  EXPECT_EQ(attempt_of(id), 1);
}

TEST_F(GangFences, NorDoesACutBetweenPeersThatBothHaveTheServer) {
  const RunId id = started(training_on(2));
  miss(id, 0, 1);
  cut("b");
  pass(1s);
  dial("b");
  pass(1h);
  EXPECT_EQ(status(id), Status::running);
}

TEST_F(GangFences, AJobThatNeverReachedItsPeersGetsLongerToDialAgain) {
  const RunId id = started(training_on(2));
  miss(id, 0, 1);
  miss(id, 1, 0);
  cut("b");
  pass(29s);
  EXPECT_EQ(status(id), Status::running);
  pass(1s);
  EXPECT_EQ(status(id), Status::terminating);
}

TEST_F(GangFences, AGangThatIsCutOffAsAWholeIsReplacedOnceNoJobCanVouchForAnother) {
  join("d");
  const RunId id = started(training_on(2));
  cut("a");
  pass(10min);
  cut("b");
  pass(kFenceWait - 1ms);
  EXPECT_TRUE(job(id, 0).live()) << "job 1 vouched for it until the second cut";
  pass(1ms + kFenceWait);
  EXPECT_EQ(attempt_of(id), 2);
  EXPECT_THAT(nodes_of(id), UnorderedElementsAre("c", "d"));
}

TEST_F(GangFences, AJobThatIsRemovedByForceIsReplacedOnlyOnceItsPeersCannotKeepItRunning) {
  const RunId id = started(training_on(2));
  cut("b");
  pass(1h);
  ASSERT_EQ(remove("b", true), "removed");
  obey_stops(id);
  pass(kFenceWait - 1ms);
  EXPECT_EQ(attempt_of(id), 1);
  pass(1ms);
  EXPECT_EQ(attempt_of(id), 2);
}

TEST_F(GangFences, AMasterThatDiesWhileItsWorkersWaitForTheirTurnIsGivenUp) {
  RunSpec spec = training_on(2);
  spec.startup_order = StartupOrder::master_first;
  const RunId id = submit(spec);
  cut("a");
  pass(5min);
  EXPECT_EQ(attempt_of(id), 2);
}

TEST_F(GangFences, AfterARestartOfTheServerTheWaitBeginsAgainAndNoMore) {
  const RunId id = started(training_on(2));
  cut("b");
  pass(4s);
  miss(id, 0, 1);
  obey_stops(id);
  pass(5s);
  restart();
  pass(kFenceWait - 1ms);
  EXPECT_TRUE(job(id, 1).live());
  pass(1ms);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
}

TEST_F(GangFences, ACrashForWantOfADeadPeerIsPutDownToThatPeerAndCostsNoNode) {
  RunSpec spec = training_on(2);
  spec.retry = kOnInterruptionOnly;
  const RunId id = started(spec);
  const RunId other = try_submit(on_nodes(2, gpus(8)), "", "bob").value();
  end(id, 0, {.at = now, .exit_code = 1, .lost_peer = true});
  cut("b");
  pass(kFenceWait);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
  EXPECT_EQ(recovery(id).history.at(0).job, 1);
  EXPECT_EQ(status(other), Status::pending);
}

TEST_F(GangFences, ReportsLeaveNoTimersBehind) {
  const RunId id = started(training_on(2));
  cut("b");
  miss(id, 0, 1);
  for (int count = 0; count < 100; ++count) {
    pass(10ms);
    tell(id, 0, [&](Progress& progress) { progress.preparing = std::to_string(count); });
  }
  EXPECT_LE(state.recovery_timers.size(), 2);
}

}  // namespace
}  // namespace inspan::testing
