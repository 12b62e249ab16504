// Which saved files a run's next attempt starts with, and which the server may delete.
#include "core/control/recovery/snapshots.h"

#include "unit/core/training.h"

namespace inspan::testing {
namespace {

class Snapshots : public Training {
 protected:
  void SetUp() override { join_nodes(3); }

  // The job's files changed at that time, and are the same now.
  void save(RunId id, int index, const std::string& bundle, Time changed_at, bool is_final = false) {
    tell(id, index, [&](Progress& progress) {
      progress.snapshot = {.bundle = bundle, .changed_at = changed_at, .checked_at = now, .is_final = is_final};
    });
  }

  // A minute later the jobs write a checkpoint together, and the first `savers` of them take a snapshot of it.
  void train(RunId id, const std::string& step_name, int savers) {
    pass(1min);
    const Time written = now;
    pass(5s);
    for (int index = 0; index < savers; ++index) save(id, index, step_name + "/" + std::to_string(index), written);
  }

  std::vector<std::string> latest(RunId id) const {
    std::vector<std::string> bundles;
    for (const Snapshot& snapshot : recovery(id).saved.at(0).jobs) bundles.push_back(snapshot.bundle);
    return bundles;
  }

  std::string notice(RunId id) const { return control::resumption_notice(stored_runs.at(id)); }

  void fail_to_read(RunId id, const std::string& bundle) {
    const ExitStatus ending{
        .kind = ExitKind::start_failed, .at = now, .detail = bundle + " is damaged", .unreadable_snapshot = bundle};
    report(job(id).node, job(id).key, {.ending = ending});
  }
};

TEST_F(Snapshots, TheLatestTwoStatesAreKeptAndOlderBundlesAreDropped) {
  const RunId id = started(training_on(1));
  for (const char* each : {"10", "20", "30"}) train(id, each, 1);
  EXPECT_THAT(latest(id), ElementsAre("30/0"));
  EXPECT_THAT(dropped_bundles, ElementsAre("10/0"));
  exit_with(id, 0);
  EXPECT_THAT(dropped_bundles, ElementsAre("10/0", "20/0")) << "a finished run keeps only its last checkpoint";
}

TEST_F(Snapshots, ABundleThatComesBackInTheStepThatDroppedItIsNotDropped) {
  const RunId id = started(training_on(1));
  for (const char* each : {"10", "20"}) train(id, each, 1);
  const auto with = [&](const char* bundle) {
    return AttemptReport{job(id).key,
                         {.started_at = job(id).progress.started_at, .snapshot = Snapshot{.bundle = bundle}}};
  };
  Agent& agent = agents.at("a");
  control::on_report(state, agent.peer, {++agent.reports_sent, {with("30/0"), with("10/0")}}, now);
  step();
  EXPECT_THAT(dropped_bundles, ElementsAre("20/0"));
}

TEST_F(Snapshots, AGangGoesBackToTheLastStepThatAllItsJobsSavedEvenAfterARestart) {
  const RunId id = started(training_on(2));
  train(id, "10", 2);
  train(id, "20", 1);
  restart();
  lose(id, 1);
  EXPECT_EQ(attempt_of(id), 2);
  EXPECT_THAT(latest(id), ElementsAre("10/0", "10/1"));
  EXPECT_THAT(dropped_bundles, ElementsAre("20/0"));
  EXPECT_THAT(notice(id),
              HasSubstr("the files that attempt 1 saved 1m5s after its start, since what attempt 1 last had"));
}

TEST_F(Snapshots, AJobThatFellFarBehindBeforeItDiedIsNotPairedWithItsPeersLatestFiles) {
  const RunId id = started(training_on(2));
  train(id, "10", 2);
  for (const char* each : {"20", "30", "40", "50", "60", "70"}) train(id, each, 1);
  lose(id, 1);
  EXPECT_THAT(latest(id), ElementsAre("10/0", "10/1"));
}

TEST_F(Snapshots, JobsThatNeverSaveAtOneMomentGoOnFromTheLatestOfEachAndAreToldSo) {
  const RunId id = started(training_on(2));
  train(id, "0", 2);
  for (int count = 1; count <= 10; ++count) {
    pass(30s);
    save(id, count % 2, std::to_string(count), now);
  }
  lose(id, 1);
  EXPECT_THAT(latest(id), ElementsAre("10", "9"));
  EXPECT_THAT(notice(id), HasSubstr("their files may not match"));
}

TEST_F(Snapshots, AShardThatOneJobSavedAsItsPeerCrashedIsNotPairedWithThatPeersOlderOne) {
  const RunId id = started(training_on(2));
  train(id, "40", 2);
  const Time written = recovery(id).saved.front().jobs.back().changed_at;
  pass(1s);
  save(id, 0, "60/0", now, true);
  save(id, 1, "40/1", written, true);
  for (const int index : {1, 0})
    report(job(id, index).node, job(id, index).key, {.ending = ExitStatus{.at = now, .exit_code = 137}});
  EXPECT_THAT(latest(id), ElementsAre("40/0", "40/1"));
  EXPECT_THAT(notice(id), HasSubstr("before all its jobs had made their last save"));
}

TEST_F(Snapshots, NorIsAShardThatWasSnapshottedWhileTheGangWaitedForItsPeer) {
  for (const bool catches_up : {false, true}) {
    const RunId id = started(training_on(2));
    for (const char* each : {"20", "40"}) train(id, each, 2);
    const Time written = recovery(id).saved.front().jobs.back().changed_at;
    pass(1min);
    const Time ahead = now;
    for (const char* shard : {"60/0 and a log", "60/0"}) {
      pass(5s);
      save(id, 0, shard, ahead);
      save(id, 1, "40/1", written);
    }
    save(id, 0, "60/0", ahead, true);
    save(id, 1, catches_up ? "60/1" : "40/1", catches_up ? now : written, true);
    crash(id, 1);
    EXPECT_THAT(latest(id), catches_up ? ElementsAre("60/0", "60/1") : ElementsAre("40/0", "40/1"));
    start(id);
    for (const int index : {0, 1}) exit_with(id, 0, index);
  }
}

TEST_F(Snapshots, NorIsTheFirstSaveOfAnAttemptUnlessThatHappensAgainStraightAway) {
  const RunId id = started(training_on(2));
  train(id, "40", 2);
  crash(id);
  for (const char* shard : {"40/0", "60/0"}) {
    pass(1min);
    start(id);
    const Time put_back = now;
    pass(20s);
    save(id, 0, "60/0", now, true);
    save(id, 1, "40/1", put_back, true);
    crash(id, 1);
    EXPECT_THAT(latest(id), ElementsAre(shard, "40/1"));
  }
}

TEST_F(Snapshots, ADoubtfulStateThatCannotBeLoadedGivesWayThoughItsLogsHaveChanged) {
  const RunId id = started(training_on(1));
  train(id, "10", 1);
  pass(1min);
  tell(id, 0, [&](Progress& progress) {
    progress.snapshot = {.bundle = "half", .changed_at = now, .checked_at = now, .is_final = true, .is_doubtful = true};
  });
  crash(id);
  start(id);
  const Time put_back = now;
  for (const char* each : {"half and a log", "half and a longer log"}) save(id, 0, each, put_back);
  end(id, 0, {.at = now, .exit_code = 1, .unreadable_snapshot = "half"});
  EXPECT_THAT(latest(id), ElementsAre("10/0"));
  EXPECT_EQ(attempt_of(id), 3);
}

TEST_F(Snapshots, AJobWithNoFilesOfItsOwnDoesNotHoldTheOthersBack) {
  const RunId id = started(training_on(2));
  save(id, 1, "", now);
  train(id, "10", 1);
  save(id, 1, "", job(id).assigned_at);
  train(id, "20", 1);
  lose(id, 1);
  EXPECT_THAT(latest(id), ElementsAre("20/0"));
}

TEST_F(Snapshots, AFirstCheckpointThatLacksADeadJobsShardIsNotUsed) {
  for (const bool has_reported : {false, true}) {
    const RunId id = started(training_on(2));
    const std::string dead = job(id, 1).node;
    if (has_reported) save(id, 1, "", now);
    train(id, "10", 1);
    lose(id, 1);
    EXPECT_THAT(notice(id), HasSubstr("it starts with no saved files, since what attempt 1 last had"));
    stop(id);
    obey_stops(id);
    dial(dead);
  }
}

TEST_F(Snapshots, AFirstCheckpointIsUsedIfAnotherWorkerShowsThatOnlyTheMasterWrites) {
  const RunId id = started(training_on(3));
  train(id, "10", 1);
  save(id, 1, "", job(id).assigned_at, true);
  lose(id, 2);
  EXPECT_THAT(latest(id), ElementsAre("10/0"));
}

TEST_F(Snapshots, AJobThatARangeOfNodesHasGainedMayHaveAShardToo) {
  RunSpec spec = training_on(2);
  spec.max_nodes = 3;
  drain("c");
  const RunId id = started(spec);
  train(id, "10", 2);
  drain("c", false);
  crash(id);
  start(id);
  train(id, "20", 2);
  lose(id, 2);
  EXPECT_THAT(latest(id), ElementsAre("10/0", "10/1"));
}

TEST_F(Snapshots, SnapshotsMatchThoughOneNodesClockIsHoursOff) {
  const RunId id = submit(training_on(2));
  const Time began = now;
  report("a", job(id, 0).key, {.started_at = began});
  report("b", job(id, 1).key, {.started_at = began + 3h});
  pass(1min);
  save(id, 0, "10/0", now - 5s);
  report("b", job(id, 1).key,
         {.started_at = began + 3h,
          .snapshot = Snapshot{.bundle = "10/1", .changed_at = now + 3h - 5s, .checked_at = now + 3h}});
  EXPECT_THAT(latest(id), ElementsAre("10/0", "10/1"));
}

TEST_F(Snapshots, AnAttemptThatWasGivenUpPublishesNothing) {
  const RunId id = started(training_on(2));
  train(id, "10", 2);
  const AttemptKey given_up = job(id, 1).key;
  lose(id, 1);
  const Recovery before = recovery(id);
  reconnect("b", {{given_up, {.started_at = now, .snapshot = Snapshot{.bundle = "late", .is_final = true}}}});
  EXPECT_EQ(recovery(id), before);
}

TEST_F(Snapshots, AnUnreadableStateGivesWayToTheOneBeforeAndThenToNoneWithoutRetry) {
  RunSpec spec = training_on(1);
  spec.retry = Retry{.on_error = false, .on_timeout = true};
  const RunId id = started(spec);
  for (const char* each : {"10", "20"}) train(id, each, 1);
  exit_with(id, kUnfinishedExitCode);
  fail_to_read(id, "20/0");
  EXPECT_THAT(latest(id), ElementsAre("10/0"));
  EXPECT_THAT(notice(id), HasSubstr("since 20/0 is damaged"));
  fail_to_read(id, "10/0");
  EXPECT_EQ(notice(id), "it starts with no saved files, since 10/0 is damaged");
  fail_to_read(id, "10/0");
  EXPECT_EQ(status(id), Status::failed) << "with nothing left to drop, another try would be the same";
}

TEST_F(Snapshots, UsefulTimeCountsUpToTheLastCheckpointThatWasKept) {
  const RunId id = started(training_on(1));
  train(id, "10", 1);
  pass(55s);
  crash(id);
  start(id);
  pass(10min);
  exit_with(id, 0);
  ASSERT_EQ(recovery(id).history.size(), 2);
  EXPECT_EQ(recovery(id).history[0].cause, RetryCause::error);
  EXPECT_EQ(recovery(id).history[0].useful, 1min);
  EXPECT_EQ(recovery(id).running, 12min);
  EXPECT_EQ(recovery(id).useful, 11min);
}

}  // namespace
}  // namespace inspan::testing
