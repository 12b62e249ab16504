// Runs that go back to the queue at their time limit, and the bound that `max_attempts` sets.
#include "unit/core/training.h"

namespace inspan::testing {
namespace {

class TimeLimits : public Training {
 protected:
  void SetUp() override { join_nodes(2); }
  void reach_limit(RunId id, int index = 0) { end(id, index, {.kind = ExitKind::max_duration, .at = now}); }
};

TEST_F(TimeLimits, ARunIsRequeuedAtOnceAtItsLimitAndAtExitCode75) {
  const RunId id = started(lasting(1h, training_on(2)));
  reach_limit(id, 1);
  EXPECT_EQ(job(id, 0).stop_cause, StopCause::peer_paused);
  obey_stops(id);
  EXPECT_EQ(attempt_of(id), 2);
  start(id);
  crash(id, 0, kUnfinishedExitCode);
  EXPECT_EQ(attempt_of(id), 3);
  EXPECT_THAT(nodes_of(id), ElementsAre("a", "b"));
}

TEST_F(TimeLimits, WithoutTimeoutInItsRetryARunEndsThere) {
  const RunId limited = started(lasting(1h, retried(gpus(8))));
  const RunId unfinished = started(retried(gpus(8)));
  reach_limit(limited);
  exit_with(unfinished, kUnfinishedExitCode);
  EXPECT_EQ(status(limited), Status::terminated);
  EXPECT_EQ(status(unfinished), Status::failed);
}

TEST_F(TimeLimits, AGangThatEndsAtItsLimitDoesNotWaitForALostNodeWithoutLeases) {
  agents.at("b").hello.keeps_leases = false;
  reconnect("b");
  const RunId id = started(lasting(1h, retried(on_nodes(2, gpus(8)))));
  cut("b");
  reach_limit(id);
  pass(5min);
  EXPECT_EQ(status(id), Status::terminated);
}

TEST_F(TimeLimits, ARunAtItsLimitLetsThoseWhoWaitedHaveTheirTurn) {
  const RunId id = started(lasting(1h, training_on(2)));
  const RunId other = try_submit(on_nodes(2, gpus(8)), "", "bob").value();
  pass(1h);
  crash(id, 0, kUnfinishedExitCode);
  EXPECT_EQ(status(other), Status::provisioning);
  EXPECT_EQ(status(id), Status::pending);
}

TEST_F(TimeLimits, MaxAttemptsCountsErrorsAndTimeLimitsButNoEvictionOrInterruption) {
  RunSpec spec = preemptible(training_on(2));
  spec.retry->max_attempts = 3;
  const RunId id = started(spec);
  crash(id);
  start(id);
  const RunId urgent = submit(at_priority(5, gpus(8)));
  obey_stops(id);
  exit_with(urgent, 0);
  start(id);
  end(id, 1, {.kind = ExitKind::interrupted, .at = now});
  obey_stops(id);
  start(id);
  restart();
  crash(id, 0, kUnfinishedExitCode);
  ASSERT_EQ(attempt_of(id), 5);
  start(id);
  crash(id, 1);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).reason,
            "job 1 on b: exited with code 1; not tried again, since retry.max_attempts allows 3 attempts");
  EXPECT_EQ(run(id).failed_job, 1);
}

TEST_F(TimeLimits, ARunThatIsNeverFinishedEndsByDefaultAndKeepsAShortHistory) {
  const RunId id = submit(training_on(1));
  for (int tries = 0; tries < 2 * kDefaultMaxAttempts && !is_final(status(id)); ++tries)
    exit_with(id, kUnfinishedExitCode);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(attempt_of(id), kDefaultMaxAttempts);
  EXPECT_EQ(recovery(id).history.size(), 20);
}

}  // namespace
}  // namespace inspan::testing
