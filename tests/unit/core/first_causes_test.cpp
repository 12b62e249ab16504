// Which rank a gang's failure or hang is put down to.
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

}  // namespace
}  // namespace inspan::testing
