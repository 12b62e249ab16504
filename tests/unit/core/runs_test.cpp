// A run's life: submission, its end, retry, gangs and stopping.
#include "core/control/runs/names.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

class Runs : public Cluster {
 protected:
  void SetUp() override { join("a"); }
};

using Retries = Runs;
using Stops = Runs;

class Gangs : public Cluster {
 protected:
  void SetUp() override {
    join("a");
    join("b");
  }
};

TEST_F(Runs, ARunIsPlacedRunsEndsAndLeavesNothingBehind) {
  const RunId id = try_submit(gpus(2), "key").value();
  EXPECT_EQ(status(id), Status::provisioning);
  start(id);
  EXPECT_EQ(status(id), Status::running);
  pass(3s);
  exit_with(id, 0);
  EXPECT_EQ(status(id), Status::done);
  EXPECT_EQ(run(id).exit_code, 0);
  EXPECT_EQ(run(id).finished_at, now);
  EXPECT_TRUE(state.runs.empty() && state.by_name.empty() && state.by_idempotency_key.empty());
  EXPECT_EQ(free_gpus("a"), 8);
  EXPECT_EQ(control::next_timer(state), std::nullopt);
}

TEST_F(Runs, AFailureSaysWhatHappened) {
  const auto outcome = [&](ExitStatus ending) {
    const RunId id =
        submit({.resources = {.memory = Range<Bytes>{kMegabyte * 512, kMegabyte * 512}}, .max_duration = 90s});
    end(id, 0, std::move(ending));
    return std::string(name_of(status(id))) + ": " + run(id).reason;
  };
  const auto peak = [](int megabytes) { return Sample{.memory = constant_over((kMegabyte * megabytes).value, 1s)}; };
  EXPECT_EQ(outcome({.exit_code = 3}), "failed: exited with code 3");
  EXPECT_EQ(outcome({.kind = ExitKind::start_failed, .detail = "no such command"}), "failed: no such command");
  EXPECT_EQ(outcome({.kind = ExitKind::max_duration}), "terminated: reached its max_duration of 1m30s");
  EXPECT_EQ(outcome({.kind = ExitKind::out_of_memory, .used = peak(511)}),
            "failed: out of memory: limit 512MB, peak 511MB");
  EXPECT_EQ(outcome({.kind = ExitKind::out_of_memory, .used = peak(100)}),
            "failed: out of memory: the node ran out; reserved 512MB, limit 512MB, peak 100MB");
}

TEST_F(Runs, AnIdempotencyKeyMakesOneRunForEachUserAcrossARestart) {
  const RunId id = try_submit({.name = "train"}, "key").value();
  EXPECT_EQ(try_submit({.name = "train"}, "key").value(), id);
  restart_after(1s);
  EXPECT_EQ(try_submit({.name = "train"}, "key").value(), id);
  EXPECT_NE(try_submit({}, "key", "bob").value(), id);
  EXPECT_EQ(stored_runs.size(), 2);
}

TEST_F(Runs, ANameIsTakenUntilItsRunEnds) {
  const RunId first = submit({.name = "train"});
  EXPECT_EQ(refusal({.name = "train"}), "a run named train is still active; stop it or choose another name");
  exit_with(first, 0);
  EXPECT_EQ(refusal({.name = "train"}), "accepted");
}

TEST_F(Runs, AMadeUpNameAvoidsOneThatAUserTook) {
  submit({.name = control::generated_name(2_run, 0)});
  EXPECT_EQ(stored_runs.at(submit({})).submission->name, control::generated_name(2_run, 0) + "-1");
  EXPECT_THAT(stored_runs.at(submit({})).submission->name, ::testing::MatchesRegex("[a-z]+-[a-z]+-3"));
}

TEST_F(Retries, WaitsGrowUntilTheDurationIsUsedUp) {
  const RunId id = submit(retried({}, {.duration = 25min}));
  int number = 1;
  for (const Duration wait : std::vector<Duration>{15s, 30s, 1min, 2min, 5min, 10min, 10min}) {
    exit_with(id, 1);
    EXPECT_EQ(why(id), "exited with code 1; trying again in " + to_text(wait));
    pass(wait - 1ms);
    ASSERT_EQ(status(id), Status::pending);
    pass(1ms);
    ASSERT_EQ(job(id).key.number, ++number);
  }
  exit_with(id, 7);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).exit_code, 7);
}

TEST_F(Retries, AnAttemptThatLastedStartsANewStreak) {
  const RunId id = submit(retried({}));
  exit_with(id, 1);
  pass(2h);
  exit_with(id, 1);
  EXPECT_EQ(why(id), "exited with code 1; trying again in 15s");
}

TEST_F(Retries, ACrashLoopEndsEvenIfEachAttemptOutlastsAShortDuration) {
  const RunId id = submit(retried({}, {.duration = 5s}));
  pass(8s);
  exit_with(id, 1);
  pass(15s + 8s);
  exit_with(id, 1);
  EXPECT_EQ(status(id), Status::failed);
}

TEST_F(Retries, InterruptionsNeverUseTheDurationUp) {
  const RunId id = submit(retried({}, {.duration = 20min}));
  for (int i = 0; i < 10; ++i) {
    end(id, 0, {.kind = ExitKind::interrupted});
    pass(run(id).queued_at - now);
  }
  EXPECT_EQ(job(id).key.number, 11);
}

TEST_F(Retries, OnlyTheEventsNamedAreRetried) {
  const auto after = [&](Retry retry, ExitKind kind) {
    const RunId id = submit(retried({}, retry));
    end(id, 0, {.kind = kind, .exit_code = 1});
    return status(id);
  };
  EXPECT_EQ(after(kOnErrorOnly, ExitKind::exited), Status::pending);
  EXPECT_EQ(after(kOnErrorOnly, ExitKind::interrupted), Status::failed);
  EXPECT_EQ(after(kOnInterruptionOnly, ExitKind::exited), Status::failed);
  EXPECT_EQ(after(kOnInterruptionOnly, ExitKind::interrupted), Status::pending);
  EXPECT_EQ(after({}, ExitKind::max_duration), Status::terminated);
}

TEST_F(Retries, AWaitSurvivesARestart) {
  const RunId id = submit(retried({}));
  exit_with(id, 1);
  restart_after(10s);
  reconnect("a");
  EXPECT_EQ(status(id), Status::pending);
  pass(5s);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-2"));
}

TEST_F(Retries, NoCapacityWaitsForANodeUntilTheDurationIsOver) {
  const RunId lucky = submit(retried(gpus(16)));
  const RunId unlucky = submit(retried(gpus(32)));
  pass(59min);
  join("b", machine(64, gigabytes(512), 16));
  EXPECT_EQ(job(lucky).node, "b");
  pass(1min);
  EXPECT_EQ(status(unlucky), Status::failed);
  EXPECT_EQ(run(unlucky).reason, "no capacity within 1h: needs 32 GPUs; b has 16");
}

TEST_F(Retries, WaitingBehindOtherRunsIsNotALackOfCapacity) {
  const RunId first = submit(gpus(8));
  const RunId second = submit(retried(gpus(8)));
  pass(5h);
  exit_with(first, 0);
  EXPECT_EQ(status(second), Status::provisioning);
}

TEST_F(Gangs, NothingStartsUntilEveryNodeIsHeldAndTheRunSucceedsOnce) {
  const RunId blocker = submit(gpus(8));
  const RunId id = submit(on_nodes(2, gpus(8)));
  EXPECT_EQ(why(id), "needs 2 nodes at once; 1 free");
  EXPECT_THAT(orders("b"), IsEmpty());
  EXPECT_EQ(free_gpus("b"), 8);

  exit_with(blocker, 0);
  report("a", job(id, 0).key, {.started_at = now});
  EXPECT_EQ(status(id), Status::provisioning);
  report("b", job(id, 1).key, {.started_at = now});
  exit_with(id, 0, 1);
  EXPECT_EQ(status(id), Status::running);
  exit_with(id, 0, 0);
  EXPECT_EQ(status(id), Status::done);
}

TEST_F(Gangs, TheFirstFailureStopsTheOthersAndIsNamed) {
  join("c");
  join("d");
  const RunId id = submit(on_nodes(4, {}));
  start(id);
  exit_with(id, 3, 2);
  EXPECT_EQ(status(id), Status::terminating);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1", "stop 1-0-1"));
  pass(1s);
  for (const int other : {0, 1, 3}) exit_with(id, 134, other);
  EXPECT_EQ(run(id).reason, "job 2 on c: exited with code 3");
  EXPECT_EQ(run(id).exit_code, 3);
}

TEST_F(Gangs, TheFirstFailureIsNamedEvenIfItIsReportedLast) {
  const RunId id = submit(on_nodes(2, {}));
  pass(1min);
  exit_with(id, 134, 0);
  end(id, 1, {.at = now - 2s, .exit_code = 3});
  EXPECT_EQ(run(id).reason, "job 1 on b: exited with code 3");
  EXPECT_EQ(run(id).exit_code, 3);
}

TEST_F(Gangs, ACrashThatFollowsAPeersRebootIsAnInterruption) {
  const RunId id = submit(retried(on_nodes(2, {}), kOnInterruptionOnly));
  exit_with(id, 1, 0);
  pass(1min);
  end(id, 1, {.kind = ExitKind::interrupted, .at = now, .detail = "b restarted"});
  EXPECT_EQ(run(id).recovery.value().history.at(0).reason, "job 1 on b: interrupted: b restarted");
  EXPECT_EQ(job(id).key.number, 2);
}

TEST_F(Gangs, AJobOnALostNodeIsNotReplacedForAPeersError) {
  const RunId id = submit(retried(on_nodes(2, {}), kOnErrorOnly));
  start(id);
  cut("b");
  pass(5min);
  exit_with(id, 1, 0);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "job 1 on b: interrupted: node b was lost");
}

TEST_F(Gangs, AStopAfterAFailureKeepsTheCauseAndCancelsTheRetry) {
  const RunId id = submit(retried(on_nodes(2, {})));
  exit_with(id, 3, 1);
  stop(id);
  end(id, 0, {.kind = ExitKind::stopped, .at = now});
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason, "job 1 on b: exited with code 3");
}

TEST_F(Stops, AQueuedRunEndsAtOnceAndNeverStarts) {
  const RunId first = submit(gpus(8));
  const RunId queued = submit(gpus(8));
  stop(queued);
  EXPECT_EQ(status(queued), Status::terminated);
  EXPECT_EQ(run(queued).reason, "stopped by ann");
  exit_with(first, 0);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1", "forget 1-0-1"));
}

TEST_F(Stops, ARunThatWaitsToBeRetriedEndsAtOnce) {
  const RunId id = submit(retried({}));
  exit_with(id, 1);
  stop(id);
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_EQ(control::next_timer(state), std::nullopt);
}

TEST_F(Stops, ARunningJobKeepsItsGpusUntilItIsGoneAndIsNotRetried) {
  const RunId id = submit(retried(gpus(8)));
  const RunId next = submit(gpus(8));
  start(id);
  stop(id);
  EXPECT_EQ(status(id), Status::terminating);
  EXPECT_EQ(status(next), Status::pending);
  exit_with(id, 143);
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_EQ(run(id).exit_code, 143);
  EXPECT_EQ(status(next), Status::provisioning);
}

TEST_F(Stops, AStopCanBecomeAKillButNotTheReverse) {
  const RunId id = submit({});
  for (const DesiredState want : {DesiredState::stop, DesiredState::stop, DesiredState::kill, DesiredState::stop})
    stop(id, want);
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1", "stop 1-0-1", "kill 1-0-1"));
}

TEST_F(Stops, ASilentNodeIsToldWhenItReturns) {
  const RunId started = submit({});
  const RunId never_arrived = submit({});
  cut("a");
  stop(started);
  stop(never_arrived);
  restart_after(1s);
  reconnect("a", {running(started)});
  EXPECT_THAT(orders("a"), ElementsAre("stop 1-0-1"));
  EXPECT_EQ(status(started), Status::terminating);
  EXPECT_EQ(status(never_arrived), Status::terminated);
}

TEST_F(Stops, ARunOnALostNodeEndsAtOnceAndIsKilledIfTheNodeReturns) {
  const RunId id = submit({});
  start(id);
  join("b");
  cut("a");
  pass(5min);
  stop(id);
  EXPECT_EQ(status(id), Status::terminated);
  reconnect("a", {running(id)});
  EXPECT_THAT(orders("a"), ElementsAre("kill 1-0-1"));
}

TEST_F(Stops, AFinishedRunStaysAsItIs) {
  const RunId id = submit({});
  exit_with(id, 0);
  const RunState before = run(id);
  stop(id);
  EXPECT_EQ(run(id), before);
}

}  // namespace
}  // namespace inspan::testing
