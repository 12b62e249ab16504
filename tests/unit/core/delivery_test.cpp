// Attempts whose processes have ended while their logs or outputs are still on their way.
#include "core/control/runs/delivery.h"

#include "unit/core/cluster.h"

namespace inspan::testing {
namespace {

using ::testing::Contains;

class Deliveries : public Cluster {
 protected:
  void SetUp() override { join("a"); }

  Progress exited(int code, const std::string& held_up = "") const {
    return {.started_at = now,
            .held_up = held_up,
            .exit = ExitStatus{.at = now, .exit_code = code},
            .log_is_stuck = held_up == stuck};
  }
  void tell(RunId id, const Progress& progress, int index = 0) {
    report(job(id, index).node, job(id, index).key, progress);
  }
  RunId started(RunSpec spec) {
    const RunId id = submit(std::move(spec));
    start(id);
    return id;
  }
  static RunSpec pair_of(RunSpec spec) {
    spec.nodes = 2;
    return spec;
  }

  const std::string stuck = "its log waits on its node";
};

TEST_F(Deliveries, FreeTheGrantButNotTheRunOrTheNode) {
  const RunId id = started(gpus(8));
  const RunId next = submit(gpus(8));
  tell(id, exited(0));
  EXPECT_EQ(status(next), Status::provisioning);
  exit_with(next, 0);
  EXPECT_EQ(status(id), Status::running);
  EXPECT_EQ(state.nodes.at("a").idle_duration(now + 1h), Duration());

  const Time exited_at = now;
  pass(1min);
  exit_with(id, 0);
  EXPECT_EQ(status(id), Status::done);
  EXPECT_EQ(job(id).grant.gpus(), kWholeGpu * 8);
  EXPECT_EQ(job(id).progress.ending->at, exited_at);
  EXPECT_EQ(free_gpus("a"), 8);
}

TEST_F(Deliveries, StayReleasedThroughRestartsOfTheServerAndTheAgent) {
  const RunId id = started(gpus(8));
  tell(id, exited(0));
  const RunId next = started(gpus(6));
  restart_after(1s);
  reconnect("a", {running(id), running(next)});
  EXPECT_EQ(free_gpus("a"), 2);
  exit_with(id, 0);
  EXPECT_EQ(free_gpus("a"), 2);
}

TEST_F(Deliveries, AFailureStopsThePeersAtOnceAndTheNextAttemptWaitsForTheLog) {
  join("b");
  const RunId id = started(retried(pair_of(gpus(8))));
  tell(id, exited(3, stuck));
  EXPECT_THAT(orders("b"), Contains("stop 1-1-1"));
  end(id, 1, {.kind = ExitKind::stopped, .at = now});
  EXPECT_EQ(free_gpus("a") + free_gpus("b"), 16);
  pass(1min);
  EXPECT_EQ(job(id).key.number, 1);
  exit_with(id, 3);
  EXPECT_EQ(run(id).recovery.value().history.at(0).reason, "job 0 on a: exited with code 3");
  EXPECT_EQ(job(id).key.number, 2);
}

TEST_F(Deliveries, AMasterWhoseOutputsAreLostAfterItsExitIsNotDone) {
  join("b");
  const RunId id = started({.nodes = 2, .stop_criteria = StopCriteria::master_done});
  tell(id, exited(0));
  end(id, 1, {.kind = ExitKind::stopped, .at = now});
  end(id, 0, {.kind = ExitKind::outputs_lost, .at = now, .detail = "lost"});
  EXPECT_EQ(status(id), Status::failed);
}

TEST_F(Deliveries, AnEvictionEndsWithTheProcessesAndGivesUpNothing) {
  RunSpec borrower = gpus(8);
  borrower.preemptible = true;
  const RunId victim = started(borrower);
  RunSpec urgent = gpus(8);
  urgent.priority = 50;
  const RunId newcomer = submit(urgent);
  tell(victim, {.started_at = now,
                .held_up = stuck,
                .exit = ExitStatus{.kind = ExitKind::stopped, .at = now},
                .log_is_stuck = true});
  EXPECT_EQ(status(newcomer), Status::provisioning);
  pass(2min);
  EXPECT_TRUE(job(victim).live());
  end(victim, 0, {.kind = ExitKind::stopped, .at = now});
  EXPECT_EQ(status(victim), Status::pending);
}

TEST_F(Deliveries, AnAbortWaitsOnlyForOneThatMoves) {
  const RunId id = started(gpus(1));
  stop(id, DesiredState::kill);
  tell(id, exited(137));
  EXPECT_EQ(status(id), Status::terminating);
  tell(id, exited(137, stuck));
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_NE(job(id).log_loss, "");

  tell(id, exited(137));
  EXPECT_EQ(status(submit(gpus(8))), Status::provisioning) << "what has exited is no stray";
}

TEST_F(Deliveries, AnAbortEndsOneOnASilentNodeAndAPlainStopDoesNot) {
  const RunId id = started(gpus(1));
  tell(id, exited(0, stuck));
  cut("a");
  stop(id);
  EXPECT_EQ(status(id), Status::terminating);
  stop(id, DesiredState::kill);
  EXPECT_EQ(status(id), Status::terminated);
}

TEST_F(Deliveries, ARentedMachineWaitsADayForOutputsThatAreStuck) {
  const RunId id = started(gpus(1));
  state.nodes.at("a").record.hardware.lease.emplace();
  Progress progress = exited(0, "its outputs wait");
  progress.exit->outputs = kUndeliveredOutputs;
  tell(id, progress);
  EXPECT_NE(run(id).warning, "");
  for (int hours = 1; hours <= 24; ++hours) {
    EXPECT_EQ(status(id), Status::running);
    pass(1h);
    progress.held_up += ".";
    tell(id, progress);
  }
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_THAT(run(id).reason, ::testing::HasSubstr("its rented machine had waited"));
}

}  // namespace
}  // namespace inspan::testing
