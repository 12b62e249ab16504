// When the server may give up an attempt on a silent node, and what a restored store does with attempts that it lacks.
#include "core/control/nodes/leases.h"

#include "base/types/wall_clock.h"
#include "core/control/clocks.h"
#include "core/control/restoring.h"
#include "core/policy/attempt_lease.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using ::testing::HasSubstr;

class Leases : public Cluster {
 protected:
  void SetUp() override {
    join("a");
    join("b");
  }

  // The first run of a test goes to node a.
  RunId started(RunSpec spec = retried(gpus(8))) {
    const RunId id = submit(std::move(spec));
    start(id);
    orders("a");
    return id;
  }

  void use_older_agent(const std::string& node) {
    agents.at(node).hello.keeps_leases = false;
    reconnect(node);
  }

  void announce_stop_and_restart() {
    control::on_stopping(state);
    step();
    restart_after(1s);
    reconnect("b");
  }

  // Passes time until the run's second attempt is placed.
  Duration time_until_replaced(RunId id) {
    const Time began = now;
    while (job(id).key.number == 1 && now - began < 10h) pass(1s);
    return now - began;
  }
};

TEST(AttemptLease, OnceItHasEndedOnlyARenewalThatThawsBringsItBack) {
  AttemptLease lease;
  lease.renew({.sent_at = 0s, .length = 10s, .thaws = true}, 1s);
  lease.renew({.sent_at = 5s, .length = 10s}, 6s);
  EXPECT_TRUE(lease.holds(14s));
  lease.renew({.sent_at = 14s, .length = 10s}, 15s);
  EXPECT_FALSE(lease.holds(15s));
  lease.renew({.sent_at = 14s, .length = 10s, .thaws = true}, 30s);
  EXPECT_FALSE(lease.holds(30s)) << "it counts from the request, however late the answer is read";
  lease.renew({.sent_at = 30s, .length = 10s, .thaws = true}, 31s);
  EXPECT_TRUE(lease.holds(31s));
}

TEST_F(Leases, OnlyAnAttemptThatMayBeReplacedHasOneAndItEndsBeforeTheNodeIsLost) {
  EXPECT_TRUE(job(started()).leased);
  EXPECT_FALSE(job(submit(retried({}, kOnErrorOnly))).leased);
  EXPECT_EQ(control::lease_grant(state, agents.at("a").peer).value().length, 4min + 30s);
}

TEST_F(Leases, AnAttemptUnderAnOlderAgentIsNotReplacedForSilenceButCanBeStopped) {
  use_older_agent("a");
  const RunId id = started();
  agents.at("a").hello.keeps_leases = true;
  reconnect("a", {running(id)});
  cut("a");
  pass(10h);
  EXPECT_EQ(status(id), Status::running);
  EXPECT_THAT(control::silence_text(state.runs.at(id), 0, state.nodes.at("a"), now), HasSubstr("has no lease"));
  stop(id);
  EXPECT_EQ(status(id), Status::terminated);
}

TEST_F(Leases, AGangWaitsForAJobWithoutALeaseThoughItsPeerHasFailed) {
  use_older_agent("a");
  RunSpec spec = retried(gpus(8));
  spec.nodes = 2;
  const RunId id = started(spec);
  join("c");
  cut("a");
  pass(1h);
  exit_with(id, 1, job(id, 0).node == "b" ? 0 : 1);
  pass(1h);
  EXPECT_EQ(status(id), Status::terminating);
  EXPECT_EQ(remove("a", true), "removed");
  EXPECT_LT(time_until_replaced(id), 1min);
}

TEST_F(Leases, TheNextServerHonoursAnExtension) {
  const RunId id = started();
  announce_stop_and_restart();
  pass(5min);
  EXPECT_EQ(node_status("a"), NodeStatus::lost);
  restart_after(1s);
  reconnect("b");
  EXPECT_THAT(time_until_replaced(id), ::testing::AllOf(::testing::Gt(1h), ::testing::Lt(70min)));
}

TEST_F(Leases, AnExtensionCountsOnlyUntilTheSupervisorsHaveANewerLease) {
  const RunId id = started();
  announce_stop_and_restart();
  reconnect("a", {running(id)});
  control::on_lease_taken(state, agents.at("a").peer);
  cut("a");
  EXPECT_EQ(time_until_replaced(id), 5min + 15s);
}

TEST_F(Leases, ALowerLostAfterDoesNotShortenThoseThatWereGiven) {
  const RunId id = started();
  state.settings.lost_after = 10s;
  restart_after(1s);
  reconnect("b");
  EXPECT_EQ(time_until_replaced(id), 5min + 15s);
}

TEST_F(Leases, TheSuccessorWaitsForTheLeaseOfARemovedNode) {
  const RunId id = started();
  cut("a");
  pass(1min);
  EXPECT_EQ(remove("a", true), "removed");
  restart_after(0s);
  reconnect("b");
  EXPECT_EQ(time_until_replaced(id), 4min);
}

TEST_F(Leases, TheSuccessorWaitsForTheLeaseOfAWipedNode) {
  const RunId id = started();
  agents.at("a").hello.incarnation = "second";
  reconnect("a");
  EXPECT_EQ(time_until_replaced(id), 5min);
}

TEST_F(Leases, AStepOfTheClockDoesNotLoseANodeEarly) {
  const RunId id = started();
  cut("a");
  now += 50s;
  control::on_clock_step(state, 50s, now);
  EXPECT_EQ(time_until_replaced(id), 5min + 15s);
}

TEST_F(Leases, ARetryThatWasDatedByAClockFarAheadIsMendedAtTheNextStart) {
  now += 9600h;
  const RunId id = started();
  exit_with(id, 1);
  restart_after(-9600h);
  reconnect("a");
  EXPECT_LE(time_until_replaced(id), 10min);
}

TEST_F(Leases, AJobOnANodeWithAWrongClockIsDatedByTheServersAndKeepsItsLength) {
  for (const Duration ahead : {Duration(9600h), Duration(-9600h)}) {
    const RunId id = submit({});
    const Time began = now;
    report(job(id).node, job(id).key, {.started_at = began + ahead});
    pass(1h);
    report(job(id).node, job(id).key, {began + ahead, {}, "", ExitStatus{.at = began + ahead + 50min, .exit_code = 0}});
    EXPECT_EQ(job(id).progress.started_at, began);
    EXPECT_EQ(job(id).progress.ending->at, began + 50min);
  }
}

class Restores : public Leases {
 protected:
  void restore() {
    state.settings.restored_from = now;
    restart_after(1s);
  }

  void come_back(const std::string& node, const AttemptKey& key, int jobs = 1) {
    Agent& agent = agents.at(node);
    Grant grant{.cpus = kCore, .memory = gigabytes(1)};
    grant.devices.push_back({.uuid = agent.hello.hardware.gpus.at(0).uuid, .memory = gigabytes(1024)});
    agent.hello.origins = {{key, {"found.7", "main", "bob", jobs, grant}, true}};
    agent.hello.attempts = {{key, {.started_at = now}}};
    agent.peer.link = last_link = last_link.next();
    agent.reports_sent = 0;
    sent[node].clear();
    control::on_hello(state, agent.peer, agent.hello, now, {key.run});
    step();
  }

  void resume() {
    ASSERT_TRUE(control::on_resume(state, "root", now));
    step();
  }
};

TEST_F(Restores, APausedClusterExtendsLeasesAndThawsNothing) {
  restore();
  reconnect("a");
  EXPECT_FALSE(control::lease_grant(state, agents.at("a").peer).value().thaws);
}

TEST_F(Restores, AGangIsAdoptedWhenAllItsJobsAreFound) {
  restore();
  come_back("a", {1_run, 0, 1}, 2);
  come_back("b", {1_run, 1, 1}, 2);
  resume();
  come_back("a", {1_run, 0, 1}, 2);
  come_back("b", {1_run, 1, 1}, 2);
  EXPECT_EQ(status(1_run), Status::running);
  EXPECT_EQ(stored_runs.at(1_run).submission->name, "found-7");
  EXPECT_EQ(free_gpus("a") + free_gpus("b"), 14);
  EXPECT_THAT(orders("a"), IsEmpty());
}

TEST_F(Restores, PartOfAGangIsLeftToEndAndOnlyItsNodeWaits) {
  restore();
  come_back("a", {1_run, 0, 1}, 2);
  resume();
  come_back("a", {1_run, 0, 1}, 2);
  reconnect("b");
  EXPECT_EQ(job(submit(gpus(8))).node, "b");
  const RunId waiting = submit(gpus(8));
  EXPECT_THAT(orders("a"), IsEmpty());
  report("a", {1_run, 0, 1}, {.ending = ExitStatus()});
  EXPECT_EQ(job(waiting).node, "a");
}

TEST_F(Restores, AnAttemptThatWasReplacedAfterTheBackupIsKilledAndItsSuccessorAdopted) {
  const RunId id = started();
  const AttemptReport first = running(id);
  restore();
  reconnect("a", {first});
  come_back("b", {id, 0, 2});
  resume();
  reconnect("a", {first});
  come_back("b", {id, 0, 2});
  EXPECT_THAT(orders("a"), ElementsAre("kill 1-0-1"));
  EXPECT_EQ(job(id).node, "b");
  EXPECT_EQ(status(id), Status::running);
}

TEST_F(Restores, ARunThatIsStoppedDuringThePauseStaysStopped) {
  drain("a");
  drain("b");
  const RunId id = submit(retried({}));
  restore();
  come_back("a", {id, 0, 1});
  stop(id);
  resume();
  EXPECT_EQ(status(id), Status::terminated);
  EXPECT_FALSE(state.runs.contains(id));
}

class Jumps : public ::testing::Test {
 protected:
  WallClock::Reading at(Duration uptime, Duration ahead = {}) const { return {boot + uptime + ahead, uptime}; }

  Time boot{100'000h};
  WallClock clock{at(0s)};
};

TEST_F(Jumps, ASmallCorrectionIsFollowedAtOnce) {
  EXPECT_EQ(clock.now(at(5s, -3s)), boot + 2s);
  EXPECT_EQ(clock.trusted(at(6s, 20s)), boot + 26s);
}

TEST_F(Jumps, AJumpIsFollowedOnceItHasLastedAndTrustedMuchLater) {
  EXPECT_EQ(clock.now(at(1h, 9600h)), boot + 1h);
  EXPECT_EQ(clock.now(at(1h + 9min, 9600h)), boot + 1h + 9min);
  EXPECT_EQ(clock.now(at(1h + 10min, 9600h)), boot + 9601h + 10min);
  EXPECT_EQ(clock.trusted(at(6h, 9600h)), boot + 6h);
  EXPECT_EQ(clock.trusted(at(7h, 9600h)), boot + 9607h);
}

TEST_F(Jumps, AClockThatKeepsJumpingIsNeverFollowed) {
  for (int minute = 1; minute < 1000; ++minute)
    ASSERT_EQ(clock.trusted(at(minute * 1min, 9600h * (1 + minute / 5 % 2))), boot + minute * 1min);
}

}  // namespace
}  // namespace inspan::testing
