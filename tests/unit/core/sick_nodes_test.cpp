// Unhealthy nodes, failures to start, and purges, through the control core and its store.
#include "core/control/journal.h"
#include "core/control/nodes/health.h"
#include "core/control/runs/purge.h"
#include "protocol/agent_sync/agent_sync.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using ::testing::HasSubstr;

const NodeFault kFullDisk{"disk", "its work disk (/w) is full"};
const NodeFault kDeadEngine{"engine", "the engine does not answer", true};

Hardware with_engine(Hardware hardware = machine(40, gigabytes(400), 8)) {
  hardware.container_engine = "Docker";
  return hardware;
}

RunSpec in_image(RunSpec spec = {}) {
  spec.image = "busybox";
  return spec;
}

class SickNodes : public Cluster {
 protected:
  // With an agent that checks its node, as an older one does not.
  void add(const std::string& node, const Hardware& hardware = with_engine()) {
    agents[node] = {{node, "lab"}, {.incarnation = "first", .hardware = hardware, .health = NodeHealth()}};
    reconnect(node);
  }

  // Gives the kinds of the events that it causes.
  std::vector<std::string> send(const std::string& node, Report report) {
    Agent& agent = agents.at(node);
    report.sequence = ++agent.reports_sent;
    control::on_report(state, agent.peer, report, now);
    std::vector<std::string> kinds;
    for (const Event& event : control::journal_of(state).events) kinds.push_back(event.kind);
    step();
    return kinds;
  }

  std::vector<std::string> set_faults(const std::string& node, std::vector<NodeFault> faults) {
    return send(node, {.health = NodeHealth{std::move(faults)}});
  }

  void fail_start(RunId id, std::optional<Culprit> culprit, std::optional<NodeFault> fault = std::nullopt,
                  int index = 0) {
    const Attempt attempt = job(id, index);
    const ExitStatus ending{.kind = ExitKind::start_failed, .at = now, .detail = "no luck", .culprit = culprit};
    send(attempt.node, {.attempts = {{attempt.key, {.ending = ending}}},
                        .health = fault ? std::optional(NodeHealth{{*fault}}) : std::nullopt});
  }

  RunId submit_as(const std::string& user, RunSpec spec = gpus(1)) {
    return try_submit(std::move(spec), "", user).value();
  }

  // The orders of a step, which `step` does not keep.
  Orders settle_for(const std::string& node) {
    for (control::Dispatch& dispatch : control::finish_step(state, now).dispatches) {
      if (dispatch.link == agents.at(node).peer.link) return std::move(dispatch.orders);
    }
    return {};
  }

  std::int64_t next_trial(const std::string& node) {
    now = *state.nodes.at(node).starts.trial_at;
    return settle_for(node).trial.value();
  }

  void quarantine(const std::string& node) {
    const RunId first = submit_as("ann");
    const RunId second = submit_as("bob");
    const RunId third = submit_as("bob");
    for (const RunId id : {first, second, third}) fail_start(id, Culprit::node);
    ASSERT_EQ(node_status(node), NodeStatus::unhealthy);
  }
};

TEST_F(SickNodes, AnUnhealthyNodeTakesNoWorkSaysWhyAndComesBack) {
  add("a");
  EXPECT_THAT(set_faults("a", {kFullDisk}), ElementsAre("node.unhealthy"));
  EXPECT_EQ(node_status("a"), NodeStatus::unhealthy);
  EXPECT_EQ(stored_nodes.at("a").unhealthy_since, now);
  const RunId id = submit(gpus(1));
  EXPECT_EQ(why(id), "a is unhealthy: its work disk (/w) is full");

  agents.at("a").hello.health = NodeHealth{{kFullDisk}};
  restart_after(1min);
  reconnect("a");
  EXPECT_EQ(status(id), Status::pending);
  EXPECT_THAT(set_faults("a", {}), ElementsAre("node.healthy"));
  EXPECT_EQ(status(id), Status::provisioning);
  EXPECT_FALSE(stored_nodes.at("a").unhealthy_since);
}

TEST_F(SickNodes, AJobThatItsNodeFailedToStartGoesElsewhereUncounted) {
  add("a");
  const RunId id = submit(gpus(1));
  add("b");
  fail_start(id, Culprit::node, kFullDisk);
  EXPECT_EQ(job(id).node, "b");
  EXPECT_FALSE(run(id).streak);
  start(id);
  EXPECT_THAT(run(id).failed_starts, IsEmpty());
  exit_with(id, 0);
  EXPECT_EQ(status(id), Status::done);
}

TEST_F(SickNodes, AGangGoesBackThoughAPeerCrashedFirst) {
  for (const char* node : {"a", "b"}) add(node);
  RunSpec spec = gpus(8);
  spec.nodes = 2;
  const RunId id = submit(spec);
  add("c");
  const std::string sick = job(id, 1).node;
  exit_with(id, 1, 0);
  now += 1s;
  fail_start(id, Culprit::node, kFullDisk, 1);
  EXPECT_EQ(job(id).key.number, 2);
  EXPECT_NE(job(id, 0).node, sick);
  EXPECT_NE(job(id, 1).node, sick);
}

TEST_F(SickNodes, ADeadEngineStopsOnlyContainerJobsGuaranteedOnesToo) {
  add("a");
  ASSERT_EQ(apply({{"vision", {cells(1, 4)}}}), "applied");
  EXPECT_THAT(set_faults("a", {kDeadEngine}), ElementsAre("node.unhealthy"));
  const RunId open = submit(in_image(gpus(1)));
  const RunId guaranteed = submit_to("vision", in_image(gpus(1)));
  EXPECT_EQ(why(open), "a takes no container jobs: the engine does not answer");
  EXPECT_EQ(status(guaranteed), Status::pending);
  EXPECT_EQ(status(submit(gpus(1))), Status::provisioning);
  EXPECT_EQ(status(submit_to("vision", gpus(1))), Status::provisioning);

  EXPECT_THAT(set_faults("a", {}), ElementsAre("node.healthy"));
  EXPECT_EQ(status(open), Status::provisioning);
  EXPECT_TRUE(job(guaranteed).seat);
}

TEST_F(SickNodes, AGuaranteeMovesOffAnUnhealthyNode) {
  add("a");
  ASSERT_EQ(apply({{"vision", {cells(1, 8)}}}), "applied");
  const RunId id = submit_to("vision", gpus(8));
  add("b");
  fail_start(id, Culprit::node, kFullDisk);
  EXPECT_EQ(job(id).node, "b");
  EXPECT_TRUE(job(id).seat);
}

TEST_F(SickNodes, AJobsOwnFaultFailsItAtOnce) {
  for (const char* node : {"a", "b"}) add(node);
  const RunId id = submit(gpus(1));
  fail_start(id, Culprit::job);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "no luck");
}

TEST_F(SickNodes, AJobWaitsForANodeThatSuitsItAndHoldsUpNoOther) {
  add("b");
  const RunId busy = submit(gpus(8));
  add("a");
  const RunId id = submit(gpus(8));
  const RunId behind = submit(gpus(8));
  fail_start(id, Culprit::mismatch);
  EXPECT_EQ(status(id), Status::pending);
  EXPECT_EQ(job(behind).node, "a");

  exit_with(behind, 0);
  EXPECT_EQ(status(id), Status::pending);
  exit_with(busy, 0);
  EXPECT_EQ(job(id).node, "b");
  fail_start(id, Culprit::mismatch);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "no luck; it has failed to start 2 times, on 2 nodes");
}

TEST_F(SickNodes, AGuaranteedJobThatSuitsNoNodeFailsToo) {
  for (const char* node : {"a", "b"}) add(node);
  ASSERT_EQ(apply({{"vision", {cells(1, 8)}}}), "applied");
  const RunId id = submit_to("vision", gpus(1));
  const std::string first = job(id).node;
  fail_start(id, Culprit::mismatch);
  EXPECT_NE(job(id).node, first);
  fail_start(id, Culprit::mismatch);
  EXPECT_EQ(status(id), Status::failed);
}

TEST_F(SickNodes, OneUsersBrokenJobsEndAndTakeNoNodeOut) {
  for (int node = 0; node < 20; ++node) add("n" + std::to_string(node));
  for (const auto& [culprit, tries] : {std::pair(Culprit::node, 3), {Culprit::mismatch, 10}}) {
    for (int round = 0; round < 20; ++round) {
      const RunId id = submit(gpus(1));
      for (int tried = 0; tried < tries; ++tried) fail_start(id, culprit);
      ASSERT_EQ(status(id), Status::failed);
    }
  }
  for (const auto& [name, node] : state.nodes) EXPECT_EQ(node.status(), NodeStatus::idle);
}

TEST_F(SickNodes, AJobThatMakesEachNodeSickIsGivenUp) {
  add("a");
  const RunId id = submit(gpus(1));
  for (int tried = 0; tried < 10; ++tried) {
    fail_start(id, Culprit::node, kFullDisk);
    set_faults("a", {});
  }
  EXPECT_EQ(status(id), Status::failed);
}

TEST_F(SickNodes, ANodeThatFailsJobsWhichStartElsewhereIsOutUntilItPassesATrial) {
  add("a");
  const std::vector<RunId> ids{submit(gpus(1)), submit(gpus(1)), submit(gpus(1))};
  add("b");
  for (const RunId id : ids) fail_start(id, Culprit::node);
  EXPECT_EQ(node_status("a"), NodeStatus::idle);
  start(ids[0]);
  EXPECT_EQ(stored_nodes.at("a").why_unhealthy(), "it has failed to start 3 jobs in a row");

  const Time began = now;
  send("a", {.trial = TrialResult{next_trial("a"), "a trial job did not start"}});
  EXPECT_EQ(stored_nodes.at("a").why_unhealthy(), "a trial job did not start");
  const std::int64_t second = next_trial("a");
  EXPECT_EQ(now - began, 15s);
  EXPECT_THAT(send("a", {.trial = TrialResult{second - 1}}), IsEmpty());
  EXPECT_THAT(send("a", {.trial = TrialResult{second}}), ElementsAre("node.healthy"));
  EXPECT_EQ(node_status("a"), NodeStatus::idle);
}

TEST_F(SickNodes, AQuarantineOutlastsARestartAndAnAdministratorCanEndIt) {
  add("a");
  quarantine("a");
  restart_after(1h);
  reconnect("a");
  EXPECT_EQ(node_status("a"), NodeStatus::unhealthy);
  EXPECT_TRUE(state.nodes.at("a").starts.trial_at);
  ASSERT_TRUE(control::on_resume_unhealthy(state, "a", now));
  step();
  EXPECT_EQ(node_status("a"), NodeStatus::running);
  set_faults("a", {kFullDisk});
  EXPECT_THAT(control::on_resume_unhealthy(state, "a", now).error().message, HasSubstr("is full"));
}

TEST_F(SickNodes, AnOlderAgentsNodeIsJudgedByItsWordsAndReturnsWithoutATrial) {
  join("a");
  const RunId id = submit(gpus(1));
  report("a", job(id).key,
         {.ending = ExitStatus{.kind = ExitKind::start_failed, .detail = "the node could not start it: x"}});
  EXPECT_EQ(job(id).key.number, 2);
  start(id);
  quarantine("a");
  pass(5s);
  EXPECT_EQ(node_status("a"), NodeStatus::running);
}

TEST_F(SickNodes, ARetryAvoidsTheNodesThatFailedItWhileAnotherHasRoom) {
  add("a");
  const RunId id = submit(retried(gpus(1)));
  const auto retry = [&] {
    exit_with(id, 1);
    pass(run(id).queued_at - now);
    return job(id).node;
  };
  EXPECT_EQ(retry(), "a");
  add("b");
  add("c");
  const std::set<std::string> next{retry(), retry()};
  EXPECT_THAT(next, ElementsAre("b", "c"));
  EXPECT_EQ(retry(), "a");
}

TEST_F(SickNodes, RetriesThatAvoidDifferentNodesStayOneFamilyInTheQueue) {
  std::vector<RunId> ids;
  for (int node = 0; node < 10; ++node) {
    add("n" + std::to_string(node));
    ids.push_back(submit(retried(gpus(8))));
    drain("n" + std::to_string(node));
  }
  for (const RunId id : ids) exit_with(id, 1);
  pass(15s);
  EXPECT_EQ(state.scheduler.cluster().queue.size(), 10);
  EXPECT_EQ(state.scheduler.cluster().queue.shape_groups().size(), 1);
}

TEST_F(SickNodes, ANodeThatCannotIsolateItsGpusTakesOrdinaryUsersOnlyOnceThatIsAllowed) {
  Hardware exposed = machine(40, gigabytes(400), 8);
  exposed.enforcement.cause = "no cgroups";
  add("a", exposed);
  EXPECT_THAT(refusal(gpus(1)), HasSubstr("inspan node allow-unisolated a"));
  EXPECT_THAT(refusal({}), HasSubstr("each other's GPUs"));
  EXPECT_TRUE(
      control::on_submit(state, {.project = "main", .user = "root", .origin = {.account = {.admin = true}}}, now));
  step();

  ASSERT_TRUE(control::on_allow_unisolated(state, "a", true, "root", now));
  step();
  restart_after(1min);
  reconnect("a");
  EXPECT_EQ(status(submit(gpus(1))), Status::provisioning);

  exposed.gpus.clear();
  add("cpu", exposed);
  ASSERT_TRUE(control::on_allow_unisolated(state, "a", false, "root", now));
  EXPECT_EQ(job(submit({})).node, "cpu");
}

TEST_F(SickNodes, APurgeReachesANodeThatReturnsLaterUntilItIsConfirmed) {
  add("a");
  const RunId id = submit(gpus(1));
  add("b");
  exit_with(id, 0);
  cut("a");
  control::purge_work_folders(state, stored_runs.at(id), now);
  step();
  EXPECT_THAT(stored_nodes.at("b").purges, IsEmpty());

  restart_after(1min);
  Agent& agent = agents.at("a");
  agent.peer.link = last_link = last_link.next();
  agent.reports_sent = 0;
  control::on_hello(state, agent.peer, agent.hello, now);
  EXPECT_THAT(settle_for("a").purge, ElementsAre(id));
  send("a", {.purged = {id}});
  EXPECT_THAT(stored_nodes.at("a").purges, IsEmpty());
}

TEST(AgentSync, ARemovalIsReportedAgainUntilAConnectionHasOutlastedIt) {
  AgentSync ledger;
  ledger.on_removal({.run_id = 7_run});
  EXPECT_EQ(ledger.take_report()->removals.size(), 1);
  EXPECT_FALSE(ledger.take_report());
  ledger.on_connected();
  EXPECT_EQ(ledger.take_report()->removals.size(), 1);
  ledger.update_clock(2min);
  ledger.take_report();
  EXPECT_THAT(ledger.unconfirmed_removals(), IsEmpty());
}

}  // namespace
}  // namespace inspan::testing
