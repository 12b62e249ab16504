// Which rank a gang's failure or hang is put down to, and the nodes that several users' gangs fail on.
#include "core/control/recovery/hangs.h"
#include "core/control/runs/idle_detector.h"
#include "unit/core/training.h"

namespace inspan::testing {
namespace {

RankStack in(int rank, const std::string& place) {
  return {rank, place, place, true, place == "all_reduce"};
}

class FirstCauses : public Training {
 protected:
  void SetUp() override { join_nodes(3); }

  RunId hung_gang(int nodes) {
    const RunId id = started(on_nodes(nodes, gpus(8)));
    orders("a");
    control::on_idle_finding(state, id, 1, {control::IdleFinding::Kind::stalled, "no output for 10m"}, now);
    step();
    return id;
  }

  void show_stack(RunId id, int index, const std::string& place) {
    tell(id, index, [&](Progress& progress) { progress.stacks = {{in(index, place)}}; });
  }

  static std::string diagnosis(const std::vector<RankStack>& stacks) {
    return control::diagnose_hang({Attempt{.node = "a", .progress = {.stacks = stacks}}, Attempt()}).text;
  }

  void fail_on(const std::string& node, const std::string& user) {
    const RunId id = started(on_nodes(3, gpus(8)), user);
    const std::vector<std::string> nodes = nodes_of(id);
    crash(id, static_cast<int>(std::ranges::find(nodes, node) - nodes.begin()));
  }
};

TEST_F(FirstCauses, AJobThatLostItsPeerIsAnEffectThoughItExitedFirst) {
  const RunId id = started(on_nodes(2, gpus(8)));
  end(id, 0, {.at = now, .exit_code = 1, .lost_peer = true});
  pass(1s);
  exit_with(id, 3, 1);
  EXPECT_EQ(run(id).reason, "job 1 on b: exited with code 3");
  EXPECT_EQ(run(id).failed_job, 1);
}

TEST_F(FirstCauses, NoJobOfAHungRunIsStoppedUntilAllHaveShownTheirStacks) {
  const RunId id = hung_gang(3);
  show_stack(id, 0, "all_reduce");
  show_stack(id, 1, "load_batch");
  EXPECT_THAT(orders("a"), ElementsAre("inspect 1-0-1"));
  show_stack(id, 2, "all_reduce");
  obey_stops(id);
  EXPECT_EQ(
      run(id).reason,
      "no output for 10m; rank 1 (job 1 on b) differs from the rest: it was in load_batch, and the rest in all_reduce");
  EXPECT_EQ(run(id).failed_job, 1);
}

TEST_F(FirstCauses, AHungRunThatShowsNoStacksIsStoppedAllTheSame) {
  const RunId id = hung_gang(2);
  pass(15s);
  EXPECT_EQ(status(id), Status::terminating);
  EXPECT_THAT(run(id).reason, HasSubstr("cannot tell which rank hung, since it got no stacks"));
}

TEST_F(FirstCauses, ARankIsNamedOnlyIfItStandsOut) {
  EXPECT_THAT(diagnosis({in(0, "all_reduce"), in(1, "save")}), HasSubstr("rank 1 (job 0 on a) differs"));
  EXPECT_THAT(diagnosis({in(0, "eval"), in(1, "save"), in(2, "save")}), HasSubstr("rank 0 (job 0 on a) differs"));
  EXPECT_THAT(diagnosis({in(0, "eval"), in(1, "save")}), HasSubstr("cannot tell"));
  EXPECT_THAT(diagnosis({in(0, "all_reduce"), in(1, "all_reduce")}), HasSubstr("none stands out"));
  EXPECT_THAT(diagnosis({{0, "poll", "poll"}, {1, "poll", "poll"}}), HasSubstr("with py-spy installed"));
}

TEST_F(FirstCauses, ANodeIsSetAsideOnlyOnceSeveralUsersGangsHaveFailedFirstOnIt) {
  for (int count = 0; count < 4; ++count) fail_on("b", "ann");
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
  fail_on("b", "bob");
  EXPECT_EQ(node_status("b"), NodeStatus::unhealthy);
  restart();
  EXPECT_THAT(stored_nodes.at("b").quarantine.value(), HasSubstr("several users' gangs have failed first on it"));
}

TEST_F(FirstCauses, PassingItsTrialDoesNotShortenASuspectedNodesHour) {
  agents.at("b").hello.health = NodeHealth();
  reconnect("b");
  for (const char* user : {"ann", "bob", "ann"}) fail_on("b", user);
  const auto pass_trial = [&] {
    Agent& agent = agents.at("b");
    const TrialResult passed{state.nodes.at("b").starts.awaited_trial};
    control::on_report(state, agent.peer, {.sequence = ++agent.reports_sent, .trial = passed}, now);
    step();
  };
  pass(5s);
  pass_trial();
  EXPECT_EQ(node_status("b"), NodeStatus::unhealthy);
  pass(1h - 5s);
  pass_trial();
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

TEST_F(FirstCauses, AGangThatSucceedsClearsItsNodes) {
  fail_on("b", "ann");
  fail_on("b", "bob");
  const RunId id = started(on_nodes(3, gpus(8)));
  for (int index = 0; index < 3; ++index) exit_with(id, 0, index);
  fail_on("b", "cat");
  EXPECT_EQ(node_status("b"), NodeStatus::idle);
}

}  // namespace
}  // namespace inspan::testing
