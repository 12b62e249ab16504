#include "core/control/runs/barring.h"

#include "core/control/services/services.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using ::testing::EndsWith;
using ::testing::StartsWith;

class Barring : public Cluster {
 protected:
  void bar_all() {
    for (auto& [id, each] : state.runs) control::bar_run(state, each, "ann has left", now);
    step();
  }

  void unbar_all() {
    for (auto& [id, each] : state.runs) control::unbar_run(state, each);
    step();
  }

  RunId serve(int replicas) {
    RunSpec spec = gpus(1);
    spec.service = Service{.replicas = {replicas, replicas}};
    const RunId service = submit(spec);
    for (RunId replica = service + 1; replica <= service + replicas; replica = replica.next()) {
      start(replica);
      control::on_ready(state, job(replica).key, now);
      step();
    }
    return service;
  }

  void end_stopped(RunId id) { end(id, 0, {.kind = ExitKind::stopped, .at = now}); }
};

TEST_F(Barring, WhatRunsGoesOnAndWhatWaitsOrIsStillStartingEnds) {
  join("n1");
  const RunId going = submit(gpus(4));
  start(going);
  const RunId starting = submit(gpus(4));
  const RunId waiting = submit(gpus(4));
  const RunId later = submit_after({{going}});
  bar_all();
  end_stopped(starting);
  for (const RunId id : {starting, waiting, later}) {
    EXPECT_EQ(status(id), Status::terminated);
    EXPECT_EQ(run(id).reason, "ann has left");
  }
  exit_with(going, 0);
  EXPECT_EQ(status(going), Status::done);
}

TEST_F(Barring, ARunIsNotTriedAgainEvenAfterARestartOfTheServer) {
  join("n1");
  const RunId id = submit(retried(gpus(1)));
  start(id);
  bar_all();
  restart_after(1s);
  reconnect("n1", {running(id)});
  exit_with(id, 3);
  EXPECT_EQ(status(id), Status::failed);
  EXPECT_EQ(run(id).exit_code, 3);
  EXPECT_THAT(run(id).reason, EndsWith("not tried again: ann has left"));
}

TEST_F(Barring, ARunIsTriedAgainOnceItsUserIsBack) {
  join("n1");
  const RunId id = submit(retried(gpus(1)));
  start(id);
  bar_all();
  unbar_all();
  exit_with(id, 3);
  EXPECT_EQ(status(id), Status::pending);
}

TEST_F(Barring, AnArrayMakesNoMoreElementsAndIsNotDone) {
  join("n1");
  RunSpec spec = gpus(8);
  spec.array = Array{.first = 1, .last = 5};
  const RunId array = submit(spec);
  start(array + 1);
  bar_all();
  exit_with(array + 1, 0);
  EXPECT_EQ(status(array), Status::terminated);
  EXPECT_EQ(run(array).reason, "ann has left; 1 done, 1 terminated");
}

TEST_F(Barring, AServiceReplacesNoReplicaAndEndsWithItsLast) {
  join("n1");
  const RunId service = serve(2);
  bar_all();
  exit_with(service + 1, 1);
  pass(10min);
  EXPECT_EQ(status(service), Status::running);
  EXPECT_EQ(run(service).elements->made, 2);
  exit_with(service + 2, 1);
  EXPECT_EQ(status(service), Status::terminated);
  EXPECT_EQ(run(service).reason, "ann has left");
}

TEST_F(Barring, AServiceWhoseUserIsBackRegainsItsStrength) {
  join("n1");
  const RunId service = serve(2);
  bar_all();
  exit_with(service + 1, 1);
  unbar_all();
  EXPECT_EQ(run(service).elements->live(), 2);
}

using StoppingAService = Barring;

TEST_F(StoppingAService, ItsReplicasAreSignalledOnlyOnceTheyHaveDrained) {
  join("n1");
  const RunId service = serve(2);
  orders("n1");
  stop(service);
  stop(service);
  EXPECT_THAT(orders("n1"), IsEmpty());
  control::on_drained(state, job(service + 1).key, now);
  step();
  EXPECT_THAT(orders("n1"), ElementsAre(StartsWith("stop")));
  stop(service, DesiredState::kill);
  end_stopped(service + 1);
  end_stopped(service + 2);
  EXPECT_EQ(status(service), Status::terminated);
}

TEST_F(StoppingAService, ItEndsThoughTheNodeOfADrainingReplicaIsLost) {
  join("n1");
  const RunId service = serve(1);
  join("n2");
  stop(service);
  cut("n1");
  pass(2h);
  EXPECT_EQ(status(service), Status::terminated);
}

}  // namespace
}  // namespace inspan::testing
