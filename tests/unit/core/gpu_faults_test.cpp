#include "unit/core/cluster.h"

namespace inspan::testing {
namespace {

using ::testing::HasSubstr;

class GpuFaults : public Cluster {
 protected:
  void tell(const std::string& node, const GpuCondition& condition) {
    Agent& agent = agents.at(node);
    std::erase_if(agent.hello.gpus, [&](const GpuCondition& other) { return other.uuid == condition.uuid; });
    agent.hello.gpus.push_back(condition);
    control::on_report(state, agent.peer, {++agent.reports_sent, {}, agent.hello.gpus}, now);
    step();
  }

  void break_gpu_of(RunId id, int index = 0) {
    tell(job(id, index).node, {job(id, index).grant.devices.front().uuid, GpuFault{now, "Xid 79"}});
  }

  void killed(RunId id, int index = 0) { end(id, index, {.kind = ExitKind::stopped, .at = now, .exit_code = 137}); }
  std::string uuid(const std::string& node, int index) { return agents.at(node).hello.hardware.gpus.at(index).uuid; }
};

TEST_F(GpuFaults, DoNotUseUpRetriesButARunIsGivenUpAtTheThird) {
  join("n1");
  const RunId id = submit(retried(gpus(1), kOnErrorOnly));
  for (int attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_EQ(job(id).key.number, attempt);
    start(id);
    break_gpu_of(id);
    EXPECT_EQ(job(id).want, DesiredState::kill);
    killed(id);
    EXPECT_FALSE(run(id).streak);
  }
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_THAT(run(id).reason,
              HasSubstr("of n1 failed: Xid 79; not tried again, since GPUs have failed under it 3 times"));
  EXPECT_EQ(free_gpus("n1"), 5);
}

TEST_F(GpuFaults, HardwareCanChangeUnderAGuaranteedJobWithoutABreakInTheConnection) {
  join("n1", machine(40, gigabytes(400), 4));
  ASSERT_EQ(apply({{"main", {cells(1, 4)}}}), "applied");
  const RunId first = submit(gpus(2));
  start(first);
  Agent& agent = agents.at("n1");
  const auto change_to = [&](const Hardware& hardware) {
    control::on_report(state, agent.peer, {.sequence = ++agent.reports_sent, .hardware = hardware}, now);
    step();
  };
  Hardware exclusive = agent.hello.hardware;
  exclusive.gpus.back().whole_only = "its compute mode";
  for (const Hardware& hardware : {exclusive, machine(40, gigabytes(400), 0), machine(40, gigabytes(400), 8)})
    change_to(hardware);
  EXPECT_EQ(free_gpus("n1"), 6);
  EXPECT_EQ(status(first), Status::running);
  exit_with(first, 0);
  EXPECT_EQ(free_gpus("n1"), 8);
  EXPECT_THAT(hang_ups, IsEmpty());
}

TEST_F(GpuFaults, OneThatGivesNoSharesIsToldFromItsLikesOnItsNodeAndOnOthers) {
  Hardware mixed = machine(40, gigabytes(400), 2);
  mixed.gpus.front().whole_only = "its compute mode";
  join("n1", mixed);
  join("n2", machine(40, gigabytes(400), 2));
  std::set<std::string> used;
  for (int count = 0; count < 3; ++count) {
    const Attempt& placed = job(submit(share(600)));
    used.insert(placed.node + "/" + std::to_string(placed.grant.devices.at(0).index));
  }
  EXPECT_THAT(used, ElementsAre("n1/1", "n2/0", "n2/1"));
  EXPECT_EQ(status(submit(share(600))), Status::pending);
  EXPECT_EQ(job(submit(gpus(1))).node, "n1");
}

TEST_F(GpuFaults, AreTheCauseEvenIfAPeersCrashIsHeardOfFirst) {
  join("n1");
  join("n2");
  const RunId id = submit(on_nodes(2, gpus(4, 4)));
  start(id);
  exit_with(id, 1, 0);
  break_gpu_of(id, 1);
  killed(id, 1);
  EXPECT_EQ(job(id).key.number, 2);
}

TEST_F(GpuFaults, ExplainTheTimeoutOfAPeerWhileTheGpuIsOnlySilent) {
  join("n1");
  join("n2");
  const RunId id = submit(on_nodes(2, gpus(4, 4)));
  start(id);
  tell(job(id, 1).node, {.uuid = job(id, 1).grant.devices.front().uuid, .outage = GpuOutage{"it is silent"}});
  exit_with(id, 1, 0);
  killed(id, 1);
  EXPECT_EQ(job(id).key.number, 2);
}

TEST_F(GpuFaults, DoNotExcuseAJobThatHadFailedBeforeThem) {
  join("n1");
  const RunId id = submit(gpus(1));
  start(id);
  const AttemptReport failed{job(id).key, {.started_at = now, .ending = ExitStatus{.at = now, .exit_code = 3}}};
  cut("n1");
  pass(10s);
  agents.at("n1").hello.gpus = {{job(id).grant.devices.front().uuid, GpuFault{now, "Xid 79"}}};
  reconnect("n1", {failed});
  EXPECT_EQ(status(id), Status::failed);
}

TEST_F(GpuFaults, DoNotRunAgainWhatWasStoppedOrHadSucceeded) {
  join("n1");
  const RunId stopped = submit(gpus(1));
  const RunId finished = submit(gpus(1));
  for (const RunId id : {stopped, finished}) {
    start(id);
    break_gpu_of(id);
  }
  stop(stopped);
  killed(stopped);
  exit_with(finished, 0);
  EXPECT_EQ(std::pair(status(stopped), status(finished)), std::pair(Status::terminated, Status::done));
}

TEST_F(GpuFaults, LeaveACellItsOtherGpusAndTheShortfallIsNamed) {
  join("n1", machine(40, gigabytes(400), 4));
  ASSERT_EQ(apply({{"main", {cells(1, 4)}}}), "applied");
  tell("n1", {uuid("n1", 0), GpuFault{now, "Xid 79"}});
  restart_after(1min);
  reconnect("n1");
  for (int count = 0; count < 3; ++count) EXPECT_TRUE(job(submit(gpus(1))).seat);
  EXPECT_EQ(why(submit(gpus(1))), "the guarantee of main is short by 1 GPU: GPU 0 of n1 is set aside: Xid 79");
}

TEST_F(GpuFaults, MoveACellToASpareNode) {
  join("n1", machine(40, gigabytes(400), 4));
  join("n2", machine(40, gigabytes(400), 4));
  ASSERT_EQ(apply({{"main", {cells(1, 4)}}}), "applied");
  const RunId other = submit(gpus(1));
  const RunId hit = submit(gpus(1));
  break_gpu_of(hit);
  stop(hit);
  killed(hit);
  const RunId whole = submit(gpus(4));
  EXPECT_TRUE(job(whole).seat);
  EXPECT_NE(job(whole).node, job(other).node);
}

TEST_F(GpuFaults, ADesktopsMemoryIsTakenOffFractionsAndKeptFromSharesByMemory) {
  join("n1", machine(40, gigabytes(400), 1));
  const Bytes all = agents.at("n1").hello.hardware.gpus.front().memory;
  tell("n1", {uuid("n1", 0), std::nullopt, {{7, "Xorg", "root", kMegabyte * 300, true}}});
  RunSpec nearly_all = share(500);
  nearly_all.resources.gpu->share = Share{all - kMegabyte * 200};
  const RunId waits = submit(nearly_all);
  EXPECT_THAT(why(waits), HasSubstr("on one GPU"));
  stop(waits);
  for (int half = 0; half < 2; ++half)
    EXPECT_EQ(job(submit(share(500))).grant.devices.at(0).memory, (all - kMegabyte * 300) / 2);
}

}  // namespace
}  // namespace inspan::testing
