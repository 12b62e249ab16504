// Runs that follow one another: arrays, schedules and `after`.
#include <stdexcept>

#include "core/control/runs/child_runs.h"
#include "unit/core/cluster.h"

namespace inspan::testing {
namespace {

class Sequences : public Cluster {
 protected:
  void SetUp() override { join("a"); }

  // Oldest first.
  std::vector<std::string> names_of_live_runs() const {
    std::vector<std::string> names;
    for (const auto& [id, stored] : stored_runs) {
      if (!is_final(stored.state.status)) names.push_back(stored.submission->name);
    }
    return names;
  }

  RunId named(const std::string& name) const {
    for (const auto& [id, stored] : stored_runs) {
      if (stored.submission->name == name) return id;
    }
    throw std::out_of_range("no run is named " + name);
  }

  std::string summary(RunId id) const { return control::children_text(state, state.runs.at(id), now); }
};

using Arrays = Sequences;
using Schedules = Sequences;
using After = Sequences;

RunSpec sweep(Array array, RunSpec spec = {}) {
  spec.name = "sweep";
  spec.array = array;
  return spec;
}

// The clock starts on the hour.
RunSpec hourly() {
  return {.name = "tick", .schedule = {"0 * * * *"}};
}

TEST_F(Arrays, EachElementRunsOnceAndNoMoreThanTheLimitAtATime) {
  const RunId id = submit(sweep({5, 7, 2}));
  EXPECT_THAT(names_of_live_runs(), ElementsAre("sweep", "sweep.5", "sweep.6"));
  exit_with(named("sweep.6"), 0);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("sweep", "sweep.5", "sweep.7"));
  EXPECT_EQ(summary(id), "2 running, 1 done of 3");
  exit_with(named("sweep.5"), 0);
  EXPECT_EQ(status(id), Status::running);
  exit_with(named("sweep.7"), 0);
  EXPECT_EQ(status(id), Status::done);
  EXPECT_EQ(stored_runs.size(), 4);
}

TEST_F(Arrays, AHugeOneKeepsASingleElementInTheQueue) {
  const RunId id = submit(sweep({0, 99'999}, gpus(4)));
  EXPECT_THAT(names_of_live_runs(), ElementsAre("sweep", "sweep.0", "sweep.1", "sweep.2"));
  EXPECT_EQ(summary(id), "2 running, 0 done of 100000; sweep.2: needs 4 GPUs; a has 0 free");
}

TEST_F(Arrays, AFailedElementFailsTheArrayOnlyOnceTheRestHaveRun) {
  const RunId id = submit(sweep({0, 2, 1}));
  exit_with(named("sweep.0"), 3);
  exit_with(named("sweep.1"), 0);
  exit_with(named("sweep.2"), 4);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "1 done, 2 failed");
  EXPECT_EQ(run(id).exit_code, 3);
}

TEST_F(Arrays, AnElementThatWaitsToBeRetriedKeepsItsPlaceInTheLimit) {
  submit(sweep({0, 1, 1}, retried({})));
  exit_with(named("sweep.0"), 1);
  pass(15s);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("sweep", "sweep.0"));
  EXPECT_EQ(job(named("sweep.0")).key.number, 2);
}

TEST_F(Arrays, ARestartNeitherRepeatsNorSkipsAnElement) {
  submit(sweep({0, 2}, gpus(8)));
  restart_after(1min);
  reconnect("a", {running(named("sweep.0"))});
  exit_with(named("sweep.0"), 0);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("sweep", "sweep.1", "sweep.2"));
}

TEST_F(Arrays, AStopReachesItsElementsAndMakesNoMore) {
  const RunId id = submit(sweep({0, 9}, gpus(8)));
  stop(id);
  EXPECT_THAT(orders("a"), ElementsAre("run 2-0-1", "stop 2-0-1"));
  EXPECT_EQ(status(id), Status::terminating);
  end(named("sweep.0"), 0, {.kind = ExitKind::stopped});
  EXPECT_EQ(run(id).reason, "stopped by ann; 0 done, 2 terminated");
  EXPECT_THAT(names_of_live_runs(), IsEmpty());
}

TEST_F(Arrays, WithNoCapacityItGivesUpOnceAndNotForEachElement) {
  const RunId id = submit(sweep({0, 9}, retried(gpus(16))));
  pass(1h);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).elements, (ChildCounts{.made = 1, .failed = 1}));
}

TEST_F(Schedules, ItRunsAtEachFiringWhateverBecameOfTheLastRun) {
  const RunId id = submit(hourly());
  pass(1h - 1ms);
  EXPECT_THAT(orders("a"), IsEmpty());
  pass(1ms);
  exit_with(named("tick.1"), 1);
  EXPECT_EQ(summary(id), "next in 1h; 0 running, 0 done, 1 failed");
  pass(1h);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("tick", "tick.2"));
}

TEST_F(Schedules, AFiringIsSkippedWhileTheLastRunGoesOn) {
  submit(hourly());
  pass(2h + 30min);
  exit_with(named("tick.1"), 0);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("tick"));
  pass(30min);
  EXPECT_THAT(names_of_live_runs(), ElementsAre("tick", "tick.2"));
}

TEST_F(Schedules, FiringsMissedWhileTheServerWasDownMakeOneRun) {
  const RunId id = submit(hourly());
  restart_after(5h + 30min);
  reconnect("a");
  exit_with(named("tick.1"), 0);
  EXPECT_EQ(summary(id), "next in 30m; 0 running, 1 done");
}

TEST_F(Schedules, AStoppedOneNeverFiresAgain) {
  const RunId id = submit(hourly());
  pass(1h);
  stop(id);
  pass(1h);
  end(named("tick.1"), 0, {.kind = ExitKind::stopped});
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_THAT(names_of_live_runs(), IsEmpty());
  EXPECT_EQ(control::next_timer(state), std::nullopt);
}

TEST_F(After, ARunStartsInTheStepThatEndsTheLastOfItsPrerequisites) {
  const RunId fetch = submit({.name = "fetch"});
  const RunId build = submit({.name = "build"});
  const RunId id = submit_after({{fetch}, {build}});
  EXPECT_EQ(why(id), "waits for fetch and 1 more");
  exit_with(fetch, 0);
  restart_after(1s);
  reconnect("a", {running(build)});
  EXPECT_EQ(why(id), "waits for build");
  exit_with(build, 0);
  EXPECT_THAT(orders("a"), ElementsAre("forget 2-0-1", "run 3-0-1"));
}

TEST_F(After, AFailureRunsDownTheChainUntilARunThatTakesAnyEnd) {
  const RunId train = submit({.name = "train"});
  const RunId test = submit_after({{train}}, {.name = "test"});
  const RunId publish = submit_after({{test}});
  const RunId clean_up = submit_after({{.run = publish, .needs_success = false}});
  exit_with(train, 1);
  EXPECT_EQ(run(test).reason, "not started: train ended as failed");
  EXPECT_EQ(run(publish).reason, "not started: test ended as failed");
  EXPECT_EQ(status(clean_up), Status::provisioning);
}

TEST_F(After, AFailureThatIsRetriedIsNotAnEnd) {
  const RunId flaky = submit(retried({}));
  const RunId id = submit_after({{.run = flaky, .needs_success = false}});
  exit_with(flaky, 1);
  pass(15s);
  EXPECT_EQ(status(id), Status::pending);
  exit_with(flaky, 0);
  EXPECT_EQ(status(id), Status::provisioning);
}

TEST_F(After, AStoppedDependentStaysStopped) {
  const RunId first = submit({});
  const RunId id = submit_after({{first}});
  stop(id);
  exit_with(first, 0);
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1", "forget 1-0-1"));
}

TEST_F(After, AnArrayWaitsWholeAndIsWaitedForWhole) {
  const RunId fetch = submit({.name = "fetch"});
  const RunId merge = submit_after({{submit_after({{fetch}}, sweep({0, 1}))}}, {.name = "merge"});
  EXPECT_THAT(names_of_live_runs(), ElementsAre("fetch", "sweep", "merge"));
  exit_with(fetch, 0);
  exit_with(named("sweep.1"), 0);
  EXPECT_EQ(why(merge), "waits for sweep");
  exit_with(named("sweep.0"), 0);
  EXPECT_EQ(status(merge), Status::provisioning);
}

TEST_F(After, AScheduleDoesNotMakeUpForFiringsWhileItWaited) {
  const RunId fetch = submit({});
  const RunId id = submit_after({{fetch}}, hourly());
  pass(2h + 15min);
  exit_with(fetch, 0);
  EXPECT_EQ(summary(id), "next in 45m");
}

}  // namespace
}  // namespace inspan::testing
