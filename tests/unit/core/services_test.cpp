#include "core/control/services/services.h"

#include <random>

#include "core/control/runs/revisions.h"
#include "core/policy/replica_scaler.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

RunSpec service_of(int replicas, const std::string& command = "first") {
  RunSpec spec = gpus(1);
  spec.name = "web";
  spec.commands = {command};
  spec.service = Service{.replicas = {replicas, replicas}};
  return spec;
}

class Services : public Cluster {
 protected:
  std::vector<const inspan::Run*> replicas() const { return control::replicas_of(state, state.runs.at(web)); }
  int ready() const {
    return static_cast<int>(
        std::ranges::count_if(replicas(), [](const auto* each) { return control::takes_requests(*each); }));
  }

  void revise(RunSpec spec) {
    Submission wanted{
        .project = "main", .user = "ann", .spec = std::move(spec), .origin = state.runs.at(web).submission->origin};
    const control::Update update = control::update_for(state, state.runs.at(web), wanted, false).value().value();
    control::on_update(state, state.runs.at(web), wanted, update, now);
    step();
  }

  // Does for a replica what its node and the proxy would do next. One that runs "broken" crashes.
  void help_along(RunId id) {
    if (status(id) == Status::provisioning) return start(id);
    if (status(id) == Status::terminating) return end(id, 0, {.kind = ExitKind::stopped, .at = now});
    if (status(id) != Status::running) return pass(std::max<Duration>(run(id).queued_at - now, 1s));
    if (stored_runs.at(id).spec().commands.front().starts_with("broken")) return exit_with(id, 1);
    control::on_ready(state, job(id).key, now);
    control::on_drained(state, job(id).key, now);
    step();
  }

  void rejoin(const std::string& node) {
    std::vector<AttemptReport> reports;
    for (const AttemptKey& key : state.nodes.at(node).attempts) reports.push_back({key, job(key.run).progress});
    reconnect(node, reports);
  }

  void restart() {
    restart_after(1s);
    for (const auto& [node, agent] : agents) rejoin(node);
  }

  void settle() {
    for (int round = 0; round < 400; ++round) {
      if (!state.runs.contains(web) || replicas().empty()) return;
      help_along(replicas().at(round % replicas().size())->id());
    }
  }

  RunId web;
};

TEST_F(Services, ARolloutWithNoRoomForASpareWaitsAndSaysWhy) {
  join("n1", machine(8, gigabytes(64), 1));
  web = submit(service_of(1));
  settle();
  revise(service_of(1, "second"));
  settle();
  EXPECT_THAT(control::service_text(state, state.runs.at(web), now),
              ::testing::StartsWith("1 of 1 ready; rolling out version 2; web.2: needs 1 GPU"));
  join("n2", machine(8, gigabytes(64), 1));
  settle();
  EXPECT_EQ(run(web + 1).reason, "replaced by version 2");
}

TEST_F(Services, AProvenVersionIsTriedForEverAndOneThatNeverWasReadyThreeTimes) {
  join("n1");
  web = submit(service_of(1));
  settle();
  for (int crash = 0; crash < 12; ++crash) {
    exit_with(web + 1, crash % 2);
    EXPECT_EQ(run(web + 1).queued_at - now, std::min<Duration>(1s * (1 << crash), 5min));
    pass(5min);
    start(web + 1);
  }
  stop(web);
  settle();
  web = submit(service_of(1, "broken"));
  settle();
  EXPECT_EQ(std::pair(status(web), job(web + 1).key.number), std::pair(Status::failed, 3));
}

TEST_F(Services, AReplicaAtItsMaxDurationEndsTheService) {
  join("n1");
  RunSpec spec = service_of(2);
  spec.max_duration = 1h;
  web = submit(spec);
  settle();
  end(web + 1, 0, {.kind = ExitKind::max_duration, .at = now});
  settle();
  EXPECT_EQ(run(web).reason, "web.1: reached its max_duration of 1h");
}

TEST_F(Services, AReplicaOnALostNodeIsReplacedWithoutRetry) {
  for (const char* node : {"n1", "n2"}) join(node);
  web = submit(service_of(1));
  settle();
  const std::string first = job(web + 1).node;
  cut(first);
  pass(5min + 1s);
  EXPECT_EQ(job(web + 1).key.number, 2);
  EXPECT_NE(job(web + 1).node, first);
}

TEST_F(Services, AReplicaOfAProvenVersionWaitsForCapacityPastItsRetryDuration) {
  join("n1");
  web = submit(retried(service_of(1), {.duration = 10s}));
  settle();
  cut("n1");
  ASSERT_EQ(remove("n1", true), "removed");
  pass(1h);
  EXPECT_EQ(run(web).elements->made, 1);
  join("n2");
  EXPECT_EQ(job(web + 1).node, "n2");
}

TEST_F(Services, AVersionIsProvenWhenItsLastUnreadyGroupIsScaledToZero) {
  join("n1");
  RunSpec spec = service_of(1);
  spec.service->groups = {{"a", {1, 1}}, {"b", {0, 1}}};
  web = submit(spec);
  control::on_desired_replicas(state, web, "b", 1, "", now);
  step();
  for (int turn = 0; turn < 2; ++turn) help_along(web + 1);
  ASSERT_FALSE(run(web).serving->proven);
  control::on_desired_replicas(state, web, "b", 0, "", now);
  step();
  EXPECT_TRUE(run(web).serving->proven);
}

TEST_F(Services, ThroughAnyRolloutsAndRestartsAllStayReadyWithOneSpareAndTheLastGoodVersionWins) {
  join("n1", machine(64, gigabytes(512), 8));
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int wanted = 1 + static_cast<int>(random() % 4);
    web = submit(service_of(wanted));
    settle();
    std::string last = "first";
    for (int turn = 0; turn < 150; ++turn) {
      const auto roll = random() % 25;
      if (roll == 0) revise(service_of(wanted, last = (random() % 3 == 0 ? "broken" : "good") + std::to_string(turn)));
      if (roll == 1) restart();
      help_along(replicas().at(random() % replicas().size())->id());
      ASSERT_GE(ready(), wanted);
      ASSERT_LE(std::ssize(replicas()), wanted + 1);
    }
    settle();
    ASSERT_TRUE(control::is_settled(state, state.runs.at(web)));
    const std::string& serving = replicas().front()->spec().commands.front();
    EXPECT_TRUE(last.starts_with("broken") ? !serving.starts_with("broken") : serving == last) << serving;
    stop(web);
    settle();
    ASSERT_TRUE(state.runs.empty());
  }
}

TEST_F(Services, AfterAnyFaultsAndScalingItSettlesAndLeavesNothingBehind) {
  for (const char* node : {"n1", "n2"}) join(node, machine(64, gigabytes(512), 4));
  const auto scalable = [](const std::string& command) {
    RunSpec spec = service_of(1, command);
    spec.service->replicas = {1, 4};
    return spec;
  };
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    web = submit(scalable("first"));
    settle();
    for (int turn = 0; turn < 200; ++turn) {
      const RunId some = replicas().at(random() % replicas().size())->id();
      const auto roll = random() % 30;
      if (roll == 0) revise(scalable((random() % 2 == 0 ? "broken" : "good") + std::to_string(turn)));
      if (roll == 1) restart();
      if (roll == 2) stop(some);
      if (roll == 3 && status(some) == Status::running) exit_with(some, 1);
      if (roll == 4 && status(some) == Status::running)
        control::on_replica_unhealthy(state, job(some).key, "unfit", now);
      if (roll == 5) control::on_desired_replicas(state, web, "0", 1 + static_cast<int>(random() % 4), "", now);
      if (roll == 6) {
        cut("n2");
        pass(random() % 2 == 0 ? 1min : 10min);
        rejoin("n2");
      }
      roll < 7 ? step() : help_along(some);
      ASSERT_FALSE(is_final(status(web))) << run(web).reason;
    }
    settle();
    ASSERT_TRUE(control::is_settled(state, state.runs.at(web)));
    ASSERT_EQ(8 - free_gpus("n1") - free_gpus("n2"), control::wanted_replicas(state.runs.at(web)));
    stop(web);
    settle();
    ASSERT_TRUE(state.runs.empty());
  }
}

class Scaling : public ::testing::Test {
 protected:
  // Gives the count after so many seconds of that traffic.
  int after(int seconds, const policy::Traffic& traffic) {
    for (int second = 0; second < seconds; ++second) {
      scaler.on_second(traffic);
      now += 1s;
      if (const auto resize = scaler.resize(group, count, {}, now)) count = resize->count;
    }
    return count;
  }

  Time now;
  policy::ReplicaScaler scaler{now};
  ReplicaGroup group{.replicas = {0, 8}, .scaling = inspan::Scaling{.target = 10}};
  int count = 0;
};

TEST_F(Scaling, LeavesZeroAtOnceAndThenKeepsItsDelays) {
  EXPECT_EQ(after(1, {.requests = 35}), 1);
  EXPECT_EQ(after(299, {.requests = 35}), 1);
  EXPECT_EQ(after(1, {.requests = 35}), 4);
  EXPECT_EQ(after(599, {.requests = 0.01}), 4);
  EXPECT_EQ(after(1, {.requests = 0.01}), 1);
  EXPECT_EQ(after(1000, {.in_flight = 1}), 1) << "one long request holds it";
  EXPECT_EQ(after(60, {}), 0);
  EXPECT_EQ(after(400, {.requests = 1e6}), 8);
}

TEST_F(Scaling, WhatWasNotMeasuredNeverScalesItDown) {
  group.scaling = inspan::Scaling{.metric = ScalingMetric::gpu_utilization, .target = 50, .down_delay = 0s};
  count = 3;
  EXPECT_EQ(after(59, {.gpu_percent = 60}), 3);
  EXPECT_EQ(after(500, {}), 3);
  EXPECT_EQ(after(60, {.gpu_percent = 60}), 2);
}

}  // namespace
}  // namespace inspan::testing
