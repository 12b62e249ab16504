// How the jobs of one run go together: groups, the order in which they start, and which of them ends the run.
#include "unit/core/cluster.h"

namespace inspan::testing {
namespace {

class ThreeNodes : public Cluster {
 protected:
  void SetUp() override {
    for (const char* name : {"a", "b", "c"}) join(name);
  }

  void starts(RunId id, int index) { report(job(id, index).node, job(id, index).key, {.started_at = now}); }
};

using Groups = Cluster;
using StartupOrders = ThreeNodes;
using MasterDone = ThreeNodes;

RunSpec head_and_workers(int workers, const RunSpec& each) {
  return {.nodes = 1 + workers, .groups = {{"head", 1, cores(2).resources}, {"workers", workers, each.resources}}};
}

// Its jobs go to a, b and c, in that order.
RunSpec in_order(StartupOrder order) {
  return {.nodes = 3, .startup_order = order};
}

RunSpec until_master_is_done() {
  return {.nodes = 2, .stop_criteria = StopCriteria::master_done};
}

TEST_F(Groups, EachGetsItsOwnResourcesAndLeavesTheOthersTheNodesTheyNeed) {
  join("a", machine(8, gigabytes(64), 2));
  join("b", machine(8, gigabytes(64), 2));
  join("c", machine(64, gigabytes(64), 4));
  const RunId id = submit(
      {.nodes = 3,
       .groups = {{"head", 1, cores(2).resources}, {"small", 1, gpus(2).resources}, {"large", 1, gpus(4).resources}}});
  EXPECT_EQ(job(id, 0).grant.cpus, kCore * 2);
  EXPECT_THAT(job(id, 0).grant.devices, IsEmpty());
  EXPECT_EQ(job(id, 1).grant.gpus(), kWholeGpu * 2);
  EXPECT_NE(job(id, 0).node, job(id, 1).node);
  EXPECT_EQ(job(id, 2).node, "c");
}

TEST_F(Groups, NoneIsPlacedUntilAllCanBe) {
  join("a");
  join("b");
  join("small", machine(4, gigabytes(16)));
  const RunId blocker = submit(gpus(1));
  const RunId id = submit(head_and_workers(2, gpus(8)));
  EXPECT_THAT(stored_runs.at(id).jobs, IsEmpty());
  exit_with(blocker, 0);
  EXPECT_THAT(orders("small"), ElementsAre("run 2-0-1"));
}

TEST_F(Groups, TwoNeverShareANode) {
  join("a");
  EXPECT_EQ(try_submit(head_and_workers(1, gpus(1))).error().kind, ErrorKind::unfit);
}

TEST_F(StartupOrders, WorkersAreToldOnlyOnceTheMasterHasStarted) {
  const RunId id = submit(in_order(StartupOrder::master_first));
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1"));
  report("a", job(id).key, {.preparing = "pulling its image"});
  EXPECT_THAT(orders("b"), IsEmpty());
  starts(id, 0);
  EXPECT_THAT(orders("b"), ElementsAre("run 1-1-1"));
  EXPECT_THAT(orders("c"), ElementsAre("run 1-2-1"));
}

TEST_F(StartupOrders, TheMasterIsToldOnlyOnceEveryWorkerHasStarted) {
  const RunId id = submit(in_order(StartupOrder::workers_first));
  starts(id, 2);
  EXPECT_THAT(orders("a"), IsEmpty());
  starts(id, 1);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1"));
}

TEST_F(StartupOrders, AHeldJobKeepsItsGrantAndItsTurnAcrossARestart) {
  RunSpec spec = on_nodes(3, gpus(8));
  spec.startup_order = StartupOrder::master_first;
  const RunId id = submit(spec);
  restart_after(1s);
  reconnect("b");
  EXPECT_EQ(status(submit(gpus(1))), Status::pending);
  EXPECT_THAT(orders("b"), IsEmpty());
  reconnect("a", {running(id)});
  EXPECT_THAT(orders("b"), ElementsAre("run 1-1-1"));
}

TEST_F(StartupOrders, AHeldJobOutlastsAWipeOfItsNode) {
  const RunId id = submit(in_order(StartupOrder::master_first));
  agents.at("b").hello.incarnation = "second";
  reconnect("b");
  starts(id, 0);
  reconnect("b");
  EXPECT_THAT(orders("b"), ElementsAre("run 1-1-1"));
}

TEST_F(StartupOrders, IfTheMasterCannotStartTheWorkersNeverDo) {
  const RunId id = submit(in_order(StartupOrder::master_first));
  report("a", job(id).key, {.ending = ExitStatus{.kind = ExitKind::start_failed, .detail = "no such image"}});
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "job 0 on a: no such image");
  EXPECT_THAT(orders("b"), IsEmpty());
}

TEST_F(MasterDone, TheWorkersAreStoppedAndTheRunSucceeds) {
  const RunId id = submit(until_master_is_done());
  start(id);
  exit_with(id, 0, 0);
  EXPECT_THAT(orders("b"), ElementsAre("run 1-1-1", "stop 1-1-1"));
  EXPECT_EQ(status(id), Status::terminating);
  exit_with(id, 143, 1);
  EXPECT_EQ(status(id), Status::done);
  EXPECT_EQ(run(id).exit_code, 0);
}

TEST_F(MasterDone, AWorkersCrashCountsOnlyIfItCameBeforeTheMastersEnd) {
  const auto with_master_ending = [&](Duration offset) {
    const RunId id = submit(until_master_is_done());
    exit_with(id, 1, 1);
    end(id, 0, {.at = now + offset, .exit_code = 0});
    return status(id);
  };
  EXPECT_EQ(with_master_ending(-1s), Status::done);
  EXPECT_EQ(with_master_ending(1s), Status::failed);
}

}  // namespace
}  // namespace inspan::testing
