// Nodes that go silent, are lost and return, and both halves of the protocol with them.
#include "core/control/runs/idle_detector.h"
#include "protocol/agent_sync/agent_sync.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

class Nodes : public Cluster {
 protected:
  void SetUp() override {
    join("a");
    join("b");
  }

  // The first run of a test goes to node a.
  RunId started(RunSpec spec) {
    const RunId id = submit(std::move(spec));
    start(id);
    orders(job(id).node);
    return id;
  }
};

using Links = Nodes;
using LocalNode = Cluster;

TEST_F(Nodes, ASilentNodeKeepsItsGrantsAndItsJobCarriesOn) {
  const RunId id = started(retried(gpus(8)));
  cut("a");
  pass(5min - 1ms);
  EXPECT_EQ(node_status("a"), NodeStatus::unknown);
  EXPECT_EQ(free_gpus("a"), 0);
  reconnect("a", {running(id)});
  pass(1h);
  EXPECT_EQ(node_status("a"), NodeStatus::running);
  EXPECT_EQ(job(id).key.number, 1);
  EXPECT_THAT(orders("a"), IsEmpty());
}

TEST_F(Nodes, ALostNodesJobIsNotReplacedUnlessRetryCoversInterruption) {
  const RunId id = started(retried(gpus(8), kOnErrorOnly));
  cut("a");
  pass(1h);
  EXPECT_EQ(node_status("a"), NodeStatus::lost);
  EXPECT_THAT(orders("b"), IsEmpty());
  reconnect("a", {{job(id).key, {.started_at = now, .ending = ExitStatus{.exit_code = 0}}}});
  EXPECT_EQ(status(id), Status::done);
  EXPECT_FALSE(stored_nodes.at("a").lost);
}

TEST_F(Nodes, AStalledJobWhoseNodeIsLostIsNotRetriedAsAnError) {
  const RunId id = started(retried(gpus(8), kOnErrorOnly));
  control::on_idle_finding(state, id, 1, {control::IdleFinding::Kind::stalled, "it wrote nothing"}, now);
  cut("a");
  pass(1h);
  EXPECT_EQ(run(id).reason, "interrupted: node a was lost");
  EXPECT_THAT(orders("b"), IsEmpty());
}

TEST_F(Nodes, AReplacedAttemptIsKilledBeforeItsNodeTakesWork) {
  const RunId id = started(retried(gpus(8)));
  const AttemptReport old = running(id);
  cut("a");
  pass(5min + 15s);
  EXPECT_THAT(orders("b"), ElementsAre("run 1-0-2"));

  const RunId waiting = submit(gpus(8));
  reconnect("a", {old});
  EXPECT_THAT(orders("a"), ElementsAre("kill 1-0-1"));
  EXPECT_EQ(why(waiting), "needs 8 GPUs; b has 0 free");
  report("a", old.key, {.ending = ExitStatus{.kind = ExitKind::stopped}});
  EXPECT_THAT(orders("a"), ElementsAre("forget 1-0-1", "run 2-0-1"));
  EXPECT_TRUE(job(id).live());
}

TEST_F(Nodes, TheServersDowntimeDoesNotCountAsSilence) {
  cut("a");
  pass(4min);
  restart_after(1h);
  reconnect("b");
  pass(5min - 1ms);
  EXPECT_EQ(node_status("a"), NodeStatus::unknown);
  pass(1ms);
  EXPECT_EQ(node_status("a"), NodeStatus::lost);
}

TEST_F(Nodes, NothingIsLostWhileEveryAgentIsSilentAndEachThenHasItsFullTime) {
  const RunId id = started(retried({}));
  cut("a");
  cut("b");
  pass(1h + 4min);
  reconnect("b");
  pass(5min - 1ms);
  EXPECT_EQ(status(id), Status::running);
  pass(1ms);
  EXPECT_EQ(status(id), Status::pending);
}

TEST_F(LocalNode, ItsVoiceDoesNotEndAGeneralSilence) {
  join("here", machine(4, gigabytes(8)), "local");
  join("a");
  join("b");
  cut("a");
  cut("b");
  pass(1h);
  EXPECT_EQ(node_status("a"), NodeStatus::unknown);
}

TEST_F(LocalNode, TheOnlyOtherNodeIsLostOnTimeThoughANewOneJoins) {
  join("here", machine(4, gigabytes(8)), "local");
  join("a");
  cut("a");
  pass(4min);
  join("b");
  pass(1min);
  EXPECT_EQ(node_status("a"), NodeStatus::lost);
}

TEST_F(Nodes, AnOrderThatNeverArrivedIsGivenAgain) {
  const RunId id = started({});
  submit({});
  restart_after(1s);
  reconnect("a", {running(id)});
  EXPECT_THAT(orders("a"), ElementsAre("run 2-0-1"));
}

TEST_F(Nodes, AnAttemptThatMayHaveStartedIsNeverOrderedAgain) {
  const RunId seen_to_start = started({});
  reconnect("a");
  EXPECT_EQ(run(seen_to_start).reason, "interrupted: a no longer has it");

  const RunId before_the_wipe = submit({});
  agents.at("a").hello.incarnation = "second";
  reconnect("a");
  EXPECT_EQ(status(before_the_wipe), Status::failed);
  EXPECT_THAT(orders("a"), IsEmpty());
}

TEST_F(Nodes, AnAttemptIsNotStartedOnHardwareThatHasGone) {
  const RunId id = submit(retried(gpus(8), kOnInterruptionOnly));
  agents.at("a").hello.hardware.gpus.pop_back();
  reconnect("a");
  EXPECT_THAT(orders("a"), IsEmpty());
  pass(15s);
  EXPECT_EQ(job(id).node, "b");
}

TEST_F(Nodes, ANodeThatComesBackSmallerKeepsItsJobsAndTakesNoMore) {
  const RunId id = started(cores(30));
  agents.at("a").hello.hardware.cpus = kCore * 8;
  reconnect("a", {running(id)});
  EXPECT_EQ(status(id), Status::running);
  EXPECT_EQ(job(submit(cores(1))).node, "b");
}

TEST_F(Links, AHelloFromAnOlderLinkIsHungUpOnAndARepeatedOneIgnored) {
  const Agent old = agents.at("a");
  reconnect("a");
  EXPECT_THAT(std::exchange(hang_ups, {}), ElementsAre(old.peer.link));
  const RunId id = started({});

  control::on_hello(state, old.peer, old.hello, now);
  control::on_hello(state, agents.at("a").peer, agents.at("a").hello, now);
  control::on_link_lost(state, old.peer, now);
  step();
  EXPECT_THAT(hang_ups, ElementsAre(old.peer.link));
  EXPECT_EQ(status(id), Status::running);
  EXPECT_EQ(node_status("a"), NodeStatus::running);
}

TEST_F(Links, ARepeatedReportIsIgnoredAndAGapBreaksTheLink) {
  const RunId id = started({});
  --agents.at("a").reports_sent;
  exit_with(id, 1);
  EXPECT_THAT(hang_ups, IsEmpty());
  ++agents.at("a").reports_sent;
  exit_with(id, 1);
  EXPECT_THAT(hang_ups, ElementsAre(agents.at("a").peer.link));
  EXPECT_EQ(status(id), Status::running);
}

TEST_F(Links, AnAgentSpeaksOnlyForItsOwnNode) {
  const RunId id = started({});
  report("b", job(id).key, {.ending = ExitStatus{.exit_code = 1}});
  report("a", {id, -1, 1}, {.ending = ExitStatus{.exit_code = 1}});
  EXPECT_EQ(status(id), Status::running);
}

TEST(AgentSync, AnAttemptStartsOnceHoweverOftenItIsOrdered) {
  const Order order{{1_run, 0, 1}, DesiredState::run};
  AgentSync ledger;
  EXPECT_THAT(ledger.on_orders({1, {order}}).value(), ElementsAre(order));
  EXPECT_THAT(ledger.on_orders({2, {order}}).value(), IsEmpty());
  EXPECT_EQ(ledger.on_connected().size(), 1);
  EXPECT_THAT(ledger.on_orders({1, {order}}).value(), IsEmpty());
}

TEST(AgentSync, OnlyAnEndedAttemptIsForgottenAndAReplayDoesNotBringItBack) {
  const Order start{{1_run, 0, 1}, DesiredState::run};
  const Order forget{start.key, DesiredState::forget};
  AgentSync ledger;
  EXPECT_THAT(ledger.on_orders({1, {start, forget}}).value(), ElementsAre(start));
  ledger.on_progress(start.key, {.ending = ExitStatus{}});
  EXPECT_THAT(ledger.on_orders({2, {forget}}).value(), ElementsAre(forget));
  EXPECT_THAT(ledger.on_orders({1, {start}}).value(), IsEmpty());
  EXPECT_THAT(ledger.take_report().value().attempts, IsEmpty());
  EXPECT_TRUE(ledger.on_connected().empty());
}

TEST(AgentSync, AGapInTheOrdersIsAnError) {
  EXPECT_FALSE(AgentSync().on_orders({2, {}}));
}

TEST(AgentSync, EachChangeIsReportedOnce) {
  AgentSync ledger;
  ledger.on_progress({1_run, 0, 1}, {.started_at = Time{1s}});
  EXPECT_EQ(ledger.take_report().value().sequence, 1);
  ledger.on_progress({1_run, 0, 1}, {.started_at = Time{1s}});
  EXPECT_FALSE(ledger.take_report());
}

}  // namespace
}  // namespace inspan::testing
