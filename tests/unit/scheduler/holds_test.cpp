// Holds, spares and ranges of nodes, as the scheduler alone sees them.
#include "unit/scheduler/site.h"

namespace inspan::testing {
namespace {

class Holds : public Scheduling {
 protected:
  static RunSpec between_nodes(int least, int most) {
    RunSpec spec = on_nodes(least, gpus(4));
    spec.max_nodes = most;
    return spec;
  }

  static RunSpec pair_with_spare() {
    RunSpec spec = on_nodes(2, gpus(4));
    spec.spares = 1;
    return spec;
  }
};

TEST_F(Holds, AHoldKeepsOnlyWhatTheRunHadAndSaysForWhom) {
  add_node("n1");
  const RunId held = submit("main", gpus(2));
  scheduler.hold(known.at(held).request, known.at(held).placements);
  end(held);
  EXPECT_TRUE(runs(submit("main", gpus(2))));
  const RunId next = submit("main", gpus(2));
  EXPECT_THAT(why(next), ElementsAre("queue: n1 is held for another run, which is starting again after a fault"));
  scheduler.drop_hold(held);
  settle();
  EXPECT_TRUE(runs(next));
}

TEST_F(Holds, ASpareThatFailsIsReplacedAndSparesEndWithTheirRun) {
  add_racks(2);
  const RunId gang = submit("main", pair_with_spare());
  const std::string first = scheduler.spares_of(gang).at(0);
  set_health(first, scheduler::Health::not_ready);
  EXPECT_THAT(scheduler.spares_of(gang), ElementsAre(::testing::Ne(first)));
  end(gang);
  EXPECT_THAT(scheduler.cluster().holds, IsEmpty());
}

TEST_F(Holds, ASpareTakesNothingThatIsOwedToAGuarantee) {
  for (const char* name : {"n1", "n2", "n3"}) add_node(name);
  ASSERT_EQ(apply({{"vision", {cells(1, 4)}}}), "applied");
  EXPECT_THAT(scheduler.spares_of(submit("main", pair_with_spare())), IsEmpty());
}

TEST_F(Holds, ASpareThatAGuaranteeHadToTakeIsGivenUp) {
  add_racks(2);
  ASSERT_EQ(apply({{"vision", {cells(1, 4)}}}), "applied");
  const RunId gang = submit("main", pair_with_spare());
  const std::string spare = scheduler.spares_of(gang).at(0);
  const RunId first = submit("vision", gpus(4));
  const std::string owed = node(first);
  EXPECT_NE(owed, spare);
  end(first);
  set_health(owed, scheduler::Health::unschedulable);
  EXPECT_EQ(node(submit("vision", gpus(4))), spare);
  EXPECT_THAT(scheduler.spares_of(gang), IsEmpty());
}

TEST_F(Holds, AGuaranteedRunsSpareIsOneOfItsProjectsCells) {
  for (const char* name : {"n1", "n2", "n3"}) add_node(name);
  ASSERT_EQ(apply({{"vision", {cells(3, 4)}}}), "applied");
  const RunId gang = submit("vision", pair_with_spare());
  EXPECT_EQ(scheduler.spares_of(gang).size(), 1);
  EXPECT_TRUE(waits(submit("vision", gpus(4))));
  EXPECT_TRUE(runs(submit("main", preemptible(gpus(4)))));
}

TEST_F(Holds, ARangeOfNodesTakesWhatIsFreeAndWaitsOnlyForItsLeast) {
  add_racks(2);
  const RunId first = submit("main", between_nodes(1, 3));
  EXPECT_EQ(nodes(first).size(), 3);
  const RunId second = submit("main", between_nodes(2, 8));
  EXPECT_TRUE(waits(second));
  end(first);
  EXPECT_EQ(nodes(second).size(), 4);
  EXPECT_EQ(refusal("main", between_nodes(4, 8)), "accepted");
  EXPECT_NE(refusal("main", between_nodes(5, 8)), "accepted");
}

TEST_F(Holds, ARangeOfNodesKeepsToItsQuota) {
  add_racks(2);
  ProjectPolicy policy{"main"};
  policy.limits.project.gpus = kWholeGpu * 13;
  ASSERT_EQ(apply({policy}), "applied");
  EXPECT_EQ(nodes(submit("main", between_nodes(2, 4))).size(), 3);
}

TEST_F(Holds, ARangeOfNodesEvictsOnlyForItsLeast) {
  add_racks(2);
  for (int count = 0; count < 4; ++count) submit("main", preemptible(gpus(4)));
  submit("main", at_priority(5, between_nodes(2, 4)));
  EXPECT_EQ(leaving().size(), 2);
}

}  // namespace
}  // namespace inspan::testing
