// Guarantees, evictions and projects' defaults, through the control core and its store.
#include "core/control/runs/pods.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

class Evictions : public Cluster {
 protected:
  // The node is guaranteed to a, and b borrows it.
  void SetUp() override {
    join("n1");
    ASSERT_EQ(apply({{"a", {cells(1, 8)}}}), "applied");
    RunSpec patient = preemptible(gpus(8));
    patient.stop_duration = 1h;
    borrower = submit_to("b", patient);
    start(borrower);
    orders("n1");
    owner = submit_to("a", gpus(1));
  }

  void leave() { end(borrower, 0, {.kind = ExitKind::stopped, .at = now, .exit_code = 130}); }

  RunId borrower;
  RunId owner;
};

TEST_F(Evictions, TheOwnerStartsOnceTheBorrowerIsGoneAndThatGoesBackInTheQueue) {
  EXPECT_THAT(orders("n1"), ElementsAre("stop 1-0-1"));
  EXPECT_EQ(status(owner), Status::pending);
  EXPECT_EQ(why(owner), "starts on n1 once a run of b has left");
  leave();
  EXPECT_THAT(orders("n1"), ElementsAre("forget 1-0-1", "run 2-0-1"));
  EXPECT_TRUE(job(owner).seat);
  EXPECT_EQ(run(borrower).reason, "evicted for a run of a");
  EXPECT_EQ(run(borrower).evictions, 1);
  exit_with(owner, 0);
  EXPECT_EQ(job(borrower).key.number, 2);
}

TEST_F(Evictions, TheGracePeriodIsCappedEvenOverARestart) {
  pass(20s);
  restart_after(5s);
  reconnect("n1", {running(borrower)});
  orders("n1");
  pass(4s);
  EXPECT_THAT(orders("n1"), IsEmpty());
  pass(1s);
  EXPECT_THAT(orders("n1"), ElementsAre("kill 1-0-1"));
  leave();
  EXPECT_EQ(status(owner), Status::provisioning);
  EXPECT_EQ(status(borrower), Status::pending);
}

TEST_F(Evictions, APausedClusterKeepsNoClaimOnANodeThatIsRemoved) {
  state.settings.restored_from = now;
  restart_after(1s);
  ASSERT_EQ(remove("n1", true), "removed");
  ASSERT_FALSE(run(owner).claim);
  restart_after(1s);
  EXPECT_EQ(status(owner), Status::pending);
}

using PodNodes = Cluster;

TEST_F(PodNodes, AClaimWhoseRoomOtherPodsHaveTakenIsGivenUp) {
  Hardware shared = machine(8, gigabytes(64));
  shared.pods = PodMode::beside;
  join("n1", shared);
  control::on_other_pods(state, "n1", {}, now);
  start(submit(preemptible(cores(8))));
  const RunId urgent = submit(at_priority(5, cores(8)));
  ASSERT_TRUE(run(urgent).claim);
  control::on_other_pods(state, "n1", {kCore}, now);
  join("n2", machine(8, gigabytes(64)));
  ASSERT_EQ(status(urgent), Status::provisioning);
  EXPECT_EQ(job(urgent).node, "n2");
}

TEST_F(PodNodes, ACellOnANodeForPodsTakesThoseAndNoJob) {
  Hardware for_pods = machine(40, gigabytes(400), 8);
  for_pods.pods = PodMode::only;
  join("n1", for_pods);
  control::on_other_pods(state, "n1", {}, now);
  ASSERT_EQ(apply({{"main", {cells(1, 8)}}}), "applied");
  control::on_pod_offered(state, {.project = "main", .spec = gpus(1), .origin = {.pod = Pod{"uid", "train"}}}, {"n1"},
                          now);
  step();
  ASSERT_EQ(status(1_run), Status::provisioning);
  EXPECT_TRUE(job(1_run).seat);
  EXPECT_THAT(refusal(gpus(1)), ::testing::HasSubstr("take only Kubernetes' pods"));
}

TEST_F(Evictions, AVictimThatHadJustSucceededIsNotRunAgain) {
  exit_with(borrower, 0);
  EXPECT_EQ(status(borrower), Status::done);
}

TEST_F(Evictions, AVictimThatIsStoppedStaysStopped) {
  stop(borrower);
  leave();
  EXPECT_EQ(status(borrower), Status::terminated);
  EXPECT_EQ(run(borrower).reason, "stopped by ann");
}

TEST_F(Evictions, IfTheOwnerIsStoppedTheVictimGetsItsPlaceBack) {
  stop(owner);
  leave();
  EXPECT_EQ(job(borrower).key.number, 2);
}

TEST_F(Evictions, AClaimOnADrainedNodeIsGivenUp) {
  drain("n1");
  EXPECT_FALSE(run(owner).claim);
  join("n2");
  EXPECT_EQ(job(owner).node, "n2");
  EXPECT_TRUE(job(owner).seat);
}

using Terms = Cluster;

TEST_F(Terms, BindingsSurviveARestart) {
  join("n1");
  join("n2");
  ASSERT_EQ(apply({{"a", {cells(1, 8)}}, {"b", {cells(1, 8)}}}), "applied");
  const RunId first = submit_to("b", gpus(1));
  const RunId second = submit_to("a", gpus(1));
  exit_with(first, 0);
  ASSERT_EQ(job(second).node, "n2");
  restart_after(1min);
  reconnect("n1");
  reconnect("n2", {running(second)});
  EXPECT_EQ(job(submit_to("a", gpus(7))).node, "n2");
  EXPECT_EQ(status(submit_to("a", gpus(1))), Status::pending);
  EXPECT_EQ(job(submit_to("b", gpus(8))).node, "n1");
}

TEST_F(Terms, RecentUseSurvivesARestart) {
  join("n1");
  const RunId heavy = try_submit(gpus(8), "", "ann").value();
  pass(10h);
  exit_with(heavy, 0);
  restart_after(1min);
  const RunId anns = try_submit(gpus(8), "", "ann").value();
  const RunId bobs = try_submit(gpus(8), "", "bob").value();
  reconnect("n1");
  EXPECT_EQ(status(bobs), Status::provisioning);
  EXPECT_EQ(status(anns), Status::pending);
}

TEST_F(Terms, DefaultsFillInWhatARunLeavesOut) {
  join("n1");
  apply({{"main", {}, {.default_duration = 2h, .max_duration = 24h, .default_priority = 7}, true}});
  const RunSpec plain = stored_runs.at(submit({})).spec();
  EXPECT_EQ(std::tuple(plain.max_duration, plain.priority, plain.preemptible), std::tuple(2h, 7, true));
  const RunSpec own = stored_runs.at(submit({.priority = 0, .preemptible = false, .max_duration = 5h})).spec();
  EXPECT_EQ(std::tuple(own.max_duration, own.priority, own.preemptible), std::tuple(5h, 0, false));
  EXPECT_EQ(refusal({.max_duration = 25h}), "project main limits max_duration to 1d, and this run's is 1d1h");
  EXPECT_EQ(refusal({.endless = true}), "project main limits max_duration to 1d, and this run's is off");
}

TEST_F(Terms, ALostNodeKillsNothingAndItsCellMovesToASpareOne) {
  join("n1");
  join("n2");
  apply({{"a", {cells(1, 8)}}});
  const RunId stranded = submit_to("a", gpus(8));
  start(stranded);
  const RunId open = submit_to("b", gpus(8));
  const RunId waiting = submit_to("a", gpus(8));
  cut("n1");
  pass(6min);
  EXPECT_EQ(why(waiting), "the guarantee of a is short by 8 GPUs: a cell is on n1, which takes no work");
  exit_with(open, 0);
  EXPECT_TRUE(job(waiting).seat);
  EXPECT_EQ(status(stranded), Status::running);
  EXPECT_FALSE(job(stranded).seat);
}

}  // namespace
}  // namespace inspan::testing
