// A node that several users' gangs fail on is tested and set aside, and one that meets only their bugs is not.
#include "unit/core/training.h"

namespace inspan::testing {
namespace {

// A gang has its job 0 on a, and its job 1 on b.
class Suspicion : public Training {
 protected:
  void SetUp() override { join_nodes(3); }

  static RunSpec pair_running(const std::string& command, bool retries = false) {
    RunSpec spec = retries ? training_on(2) : on_nodes(2, gpus(8));
    spec.commands = {command};
    return spec;
  }

  void fail(int index, const std::string& user, const std::string& command) {
    crash(started(pair_running(command), user), index);
  }

  void accuse_b_twice() {
    fail(1, "ann", "one");
    fail(1, "bob", "two");
  }

  // The run crashes twice in that job, and its third attempt starts on c in place of that job's node.
  RunId moved_off(int index, const std::string& user, const std::string& command) {
    const RunId id = started(pair_running(command, true), user);
    crash(id, index);
    start(id);
    crash(id, index);
    pass(15s);
    start(id);
    EXPECT_EQ(job(id, index).node, "c");
    return id;
  }

  void succeed(RunId id) {
    for (int index = 0; index < 2; ++index) exit_with(id, 0, index);
  }

  void report_health_of_b() {
    agents.at("b").hello.health = NodeHealth();
    reconnect("b");
  }

  void pass_trial_of_b() {
    Agent& agent = agents.at("b");
    const TrialResult passed{state.nodes.at("b").starts.awaited_trial};
    control::on_report(state, agent.peer, {.sequence = ++agent.reports_sent, .trial = passed}, now);
    step();
  }
};

TEST_F(Suspicion, ANodeIsSetAsideOnlyOnceSeveralUsersGangsHaveFailedFirstOnIt) {
  for (const char* command : {"one", "two", "three", "four"}) fail(1, "ann", command);
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
  fail(1, "bob", "one");
  EXPECT_EQ(node_status("b"), NodeStatus::unhealthy);
  restart();
  EXPECT_THAT(stored_nodes.at("b").quarantine.value(), HasSubstr("several users' gangs have failed first on it"));
}

TEST_F(Suspicion, AProgramCountsOnceHoweverOftenItIsSubmitted) {
  for (int count = 0; count < 3; ++count) accuse_b_twice();
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

TEST_F(Suspicion, AFailureOfTheFirstJobCountsOnlyIfItsRunThenWorksElsewhere) {
  for (const char* user : {"ann", "bob", "cat"}) fail(0, user, "bug");
  EXPECT_EQ(node_status("a"), NodeStatus::idle);
  for (const char* user : {"ann", "bob", "cat"}) succeed(moved_off(0, user, "train"));
  EXPECT_EQ(node_status("a"), NodeStatus::unhealthy);
}

TEST_F(Suspicion, ARunThatFailsInTheSameWayOnAnotherNodeAccusesNeither) {
  accuse_b_twice();
  const RunId id = moved_off(1, "cat", "bug");
  EXPECT_EQ(node_status("b"), NodeStatus::idle) << "the run has yet to show whose fault it was";
  crash(id, 1);
  stop(id);
  fail(1, "cat", "bug");
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

TEST_F(Suspicion, PassingItsTrialDoesNotShortenASuspectedNodesHour) {
  report_health_of_b();
  accuse_b_twice();
  fail(1, "ann", "three");
  pass(5s);
  pass_trial_of_b();
  EXPECT_EQ(node_status("b"), NodeStatus::unhealthy);
  pass(1h - 5s);
  pass_trial_of_b();
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

TEST_F(Suspicion, ANodeThatTheGangsCannotDoWithoutIsOnlyTested) {
  report_health_of_b();
  drain("c");
  accuse_b_twice();
  fail(1, "ann", "three");
  EXPECT_EQ(node_status("b"), NodeStatus::unhealthy);
  pass(5s);
  pass_trial_of_b();
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

TEST_F(Suspicion, AGangThatSucceedsClearsItsNodes) {
  accuse_b_twice();
  succeed(started(pair_running("works")));
  fail(1, "cat", "three");
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

}  // namespace
}  // namespace inspan::testing
