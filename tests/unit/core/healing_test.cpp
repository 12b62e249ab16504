// A run that heals keeps its healthy nodes, its quota and its spares, and goes ahead of the queue for what it lacks.
#include "core/control/recovery/healing.h"

#include "unit/core/training.h"

namespace inspan::testing {
namespace {

class Healing : public Training {
 protected:
  RunId queued(RunSpec spec, const std::string& user = "bob") { return try_submit(std::move(spec), "", user).value(); }
  std::vector<std::string> spares(RunId id) const { return state.scheduler.spares_of(id); }

  static RunSpec with_spare(RunSpec spec) {
    spec.spares = 1;
    return spec;
  }
};

TEST_F(Healing, AFirstCrashRestartsAtOnceOnTheSameNodesAndASecondBacksOffAndLeavesTheNode) {
  join_nodes(2);
  const RunId id = started(training_on(2));
  const RunId other = queued(gpus(8));
  crash(id, 1);
  EXPECT_EQ(attempt_of(id), 2);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "b"));
  stop(other);
  join("c");
  start(id);
  crash(id, 1);
  EXPECT_EQ(status(id), Status::pending);
  pass(15s);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
}

TEST_F(Healing, TheHealthyNodeIsHeldEvenOverARestartAndTheReplacementGoesAheadOfTheQueue) {
  join_nodes(3);
  const RunId id = started(training_on(2));
  const RunId busy = started(gpus(8), "bob");
  const RunId other = queued(gpus(8), "cat");
  pass(1h);
  lose(id, 0);
  EXPECT_THAT(why(other), HasSubstr("b is held for " + stored_runs.at(id).submission->name));
  restart();
  EXPECT_EQ(status(other), Status::pending);
  exit_with(busy, 0);
  EXPECT_THAT(nodes_of(id), ElementsAre("c", "b")) << "job 1 keeps its rank on its node";
  EXPECT_EQ(status(other), Status::pending);
}

TEST_F(Healing, AHoldEndsWithItsRun) {
  join_nodes(2);
  const RunId id = started(training_on(2));
  const RunId other = queued(gpus(8));
  lose(id, 1);
  stop(id);
  EXPECT_EQ(status(other), Status::provisioning);
}

TEST_F(Healing, AHoldEndsIfNoReplacementComes) {
  join_nodes(2);
  const RunId id = started(training_on(2));
  const RunId other = queued(gpus(8));
  lose(id, 1);
  pass(control::kHoldLength - 1s);
  EXPECT_EQ(status(other), Status::pending);
  pass(1s);
  EXPECT_EQ(status(other), Status::provisioning);
}

TEST_F(Healing, AJobThatNeverEndsDoesNotKeepItsPeersNodesIdle) {
  join_nodes(2);
  const RunId id = started(training_on(2));
  const RunId other = queued(gpus(8));
  exit_with(id, 1);
  EXPECT_EQ(status(other), Status::pending);
  pass(control::kHoldLength);
  EXPECT_EQ(status(other), Status::provisioning);
}

TEST_F(Healing, APreemptibleRunsHoldsYieldToWhoeverCouldEvictIt) {
  join_nodes(3);
  const RunId id = started(with_spare(preemptible(training_on(2))));
  EXPECT_EQ(status(queued(gpus(8))), Status::pending);
  EXPECT_EQ(job(submit(at_priority(5, gpus(8)))).node, "c");
  EXPECT_EQ(status(id), Status::running);
  EXPECT_THAT(spares(id), IsEmpty());
  drain("c");
  lose(id, 1);
  EXPECT_EQ(job(submit(at_priority(5, gpus(8)))).node, "a");
}

TEST_F(Healing, OfTwoGangsThatEachLackANodeTheOlderGoesOnAtOnce) {
  join_nodes(4);
  const RunId earlier = started(gpus(8));
  pass(10h);
  exit_with(earlier, 0);  // The owner of the older gang is now behind by fair share.
  const RunId older = started(training_on(2));
  const RunId newer = started(training_on(2), "bob");
  const RunId other = queued(gpus(8), "cat");
  pass(1h);
  lose(older, 1);
  lose(newer, 1);
  EXPECT_THAT(nodes_of(older), ElementsAre("a", "c"));
  EXPECT_EQ(status(newer), Status::pending);
  start(older);
  crash(older);
  EXPECT_EQ(attempt_of(older), 3) << "the other gang's hold does not delay a later restart";
  join("e");
  join("f");
  EXPECT_THAT(nodes_of(newer), UnorderedElementsAre("e", "f"));
  EXPECT_EQ(status(other), Status::pending);
}

TEST_F(Healing, OfTwoGangsThatEachLackANodeTheHigherPriorityGoesOn) {
  join_nodes(4);
  const RunId older = started(training_on(2));
  const RunId urgent = started(at_priority(5, training_on(2)));
  lose(older, 1);
  lose(urgent, 1);
  EXPECT_THAT(nodes_of(urgent), ElementsAre("c", "a"));
  EXPECT_EQ(status(older), Status::pending);
}

TEST_F(Healing, AGangTakesTheNodeOfAnEqualThatCannotGoOnButNotThatOfAHigherPriority) {
  join_nodes(7);
  const RunId large = started(at_priority(5, training_on(3)));
  const RunId low = started(training_on(2));
  const RunId equal = started(at_priority(5, training_on(2)));
  drain("c");
  lose(large, 1);
  lose(low, 1);
  EXPECT_EQ(status(low), Status::pending);
  drain("d");
  lose(equal, 1);
  EXPECT_THAT(nodes_of(equal), ElementsAre("f", "a"));
}

TEST_F(Healing, AGangThatLacksANodeTakesNoneFromOneThatCanGoOn) {
  join_nodes(5);
  const RunId older = started(training_on(2));
  const RunId newer = started(with_spare(training_on(2)), "bob");
  lose(older, 1);
  lose(newer, 1);
  EXPECT_THAT(nodes_of(newer), ElementsAre("c", "e"));
  start(newer);
  crash(newer);
  EXPECT_EQ(attempt_of(newer), 3);
  EXPECT_EQ(status(older), Status::pending);
}

TEST_F(Healing, APreemptibleRunsReservationDoesNotBindAHigherPriority) {
  join_nodes(3);
  const RunId id = started(preemptible(training_on(2)));
  started(gpus(4), "bob");
  lose(id, 1);
  EXPECT_EQ(status(queued(gpus(4), "cat")), Status::pending) << "the free half of c is reserved";
  EXPECT_EQ(status(submit(at_priority(5, gpus(8)))), Status::provisioning);
  EXPECT_EQ(status(submit(at_priority(5, gpus(4)))), Status::provisioning);
}

TEST_F(Healing, APreemptibleRunsReservationDoesNotTakeThePlaceOfAHigherPrioritys) {
  join_nodes(3);
  const RunId id = started(preemptible(training_on(2)));
  const RunId busy = started(gpus(4), "bob");
  lose(id, 1);
  const RunId urgent = submit(at_priority(5, on_nodes(2, gpus(8))));
  EXPECT_THAT(why(queued(gpus(4), "cat")), HasSubstr("held for " + stored_runs.at(urgent).submission->name));
  exit_with(busy, 0);
  EXPECT_EQ(status(urgent), Status::provisioning);
  EXPECT_EQ(attempt_of(id), 1);
}

TEST_F(Healing, TheRunsQuotaIsKeptForItWhileItWaitsForANode) {
  join_nodes(2);
  join("small", machine(40, gigabytes(400), 4));
  ProjectPolicy policy{"main"};
  policy.limits.project.gpus = kWholeGpu * 16;
  ASSERT_EQ(apply({policy}), "applied");
  const RunId id = started(training_on(2));
  const RunId other = queued(gpus(4));
  lose(id, 1);
  EXPECT_EQ(status(other), Status::pending);
  join("c");
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
}

TEST_F(Healing, ASpareRunsOnlyPreemptibleWorkWhichMakesWayAtAFault) {
  join_nodes(3);
  const RunId id = started(with_spare(training_on(2)));
  const RunId firm = queued(gpus(8));
  EXPECT_THAT(why(firm), HasSubstr("c is held for " + stored_runs.at(id).submission->name + " as a spare"));
  restart();
  EXPECT_THAT(spares(id), ElementsAre("c"));
  const RunId filler = started(preemptible(gpus(8)), "cat");
  lose(id, 1);
  obey_stops(filler);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
  EXPECT_EQ(run(filler).evictions, 1);
  dial("b");
  EXPECT_THAT(spares(id), ElementsAre("b"));
  exit_with(id, 0, 0);
  exit_with(id, 0, 1);
  EXPECT_EQ(status(firm), Status::provisioning);
}

TEST_F(Healing, SparesCountInTheQuota) {
  join_nodes(4);
  ProjectPolicy policy{"main"};
  policy.limits.per_user.gpus = kWholeGpu * 24;
  ASSERT_EQ(apply({policy}), "applied");
  RunSpec spec = training_on(2);
  spec.spares = 2;
  const RunId id = started(spec);
  EXPECT_EQ(spares(id).size(), 1);
  EXPECT_EQ(status(submit(gpus(1))), Status::pending);
}

TEST_F(Healing, AFreeNodeGoesToARunThatHealsBeforeOneThatLacksASpare) {
  join_nodes(4);
  const RunId id = started(training_on(2));
  started(with_spare(training_on(2)), "bob");
  lose(id, 1);
  join("e");
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "e"));
}

TEST_F(Healing, AGuaranteeGoesBeforeAHold) {
  join_nodes(3);
  ASSERT_EQ(apply({{"vision", {cells(1, 8)}}}), "applied");
  const RunId id = started(training_on(2));
  const RunId idle = submit_to("vision", gpus(8));
  const std::string owed = job(idle).node;
  stop(idle);
  obey_stops(idle);
  cut(owed);
  lose(id, 1);
  EXPECT_EQ(job(submit_to("vision", gpus(8))).node, job(id, 0).node);
}

TEST_F(Healing, AGuaranteedGangKeepsItsCellsAndItsHealthyNode) {
  join_nodes(3);
  ASSERT_EQ(apply({{"vision", {cells(2, 8)}}}), "applied");
  const RunId id = started(training_on(2), "ann", "vision");
  const RunId borrower = started(preemptible(gpus(8)));
  const RunId other = try_submit(gpus(8), "", "bob", "vision").value();
  const std::string healthy = job(id, 1).node;
  const std::string borrowed = job(borrower).node;
  lose(id, 0);
  obey_stops(borrower);
  EXPECT_THAT(nodes_of(id), ElementsAre(borrowed, healthy));
  EXPECT_TRUE(job(id, 0).seat && job(id, 1).seat);
  EXPECT_EQ(status(other), Status::pending);
}

TEST_F(Healing, ARangeOfNodesCarriesOnWithWhatIsLeftAndGrowsAgainAtARestart) {
  join_nodes(3);
  RunSpec spec = training_on(2);
  spec.max_nodes = 4;
  const RunId id = started(spec);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "b", "c"));
  lose(id, 1);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c"));
  start(id);
  restart();
  dial("b");
  join("d");
  join("e");
  EXPECT_EQ(attempt_of(id), 2);
  crash(id, 0, kUnfinishedExitCode);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "c", ::testing::_, ::testing::_));
}

TEST_F(Healing, AnEvictedRunHoldsNothingButGoesBackToItsFiles) {
  join_nodes(2);
  const RunId first = started(gpus(8));
  const RunId id = started(preemptible(training_on(1)));
  const RunId urgent = submit(at_priority(5, gpus(8)));
  obey_stops(id);
  EXPECT_FALSE(state.scheduler.is_held("b"));
  exit_with(urgent, 0);
  exit_with(first, 0);
  crash(id, 0, kUnfinishedExitCode);
  EXPECT_EQ(job(id).node, "b");
}

}  // namespace
}  // namespace inspan::testing
