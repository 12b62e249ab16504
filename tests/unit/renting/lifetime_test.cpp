// When machines are given back, and what happens when a backend lets the server down.
#include "unit/ids.h"
#include "unit/renting/world.h"

namespace inspan::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST(Lifetime, ShortJobsStreamThroughOneNodeAndTheOtherLeavesOnTime) {
  World world;
  world.set_fleet(0, 2);
  world.submit(gpus(1), 10s);
  world.submit(gpus(1), 20s);
  world.pass(90s);
  const std::string empty = world.run(1_run).jobs[0].node;
  Duration idle{};
  while (world.state.nodes.contains(empty)) {
    const Duration latest = *world.state.nodes.at(empty).idle_duration(world.now);
    ASSERT_GT(latest, std::exchange(idle, latest));
    world.submit(gpus(1), 3s);
    world.pass(5s);
  }
  EXPECT_NEAR(idle / 1s, 300, 5);
  EXPECT_EQ(world.made(), 2);
}

TEST(Lifetime, NoSecondMachineIsRentedWhileTheFirstTestsItsGpusOrWaitsForItsFabricManager) {
  for (const bool routine : {true, false}) {
    World world;
    world.set_fleet(0, 2, 0s);
    world.weather.truly = [&](const Hardware& hardware) {
      if (world.made() == 1)
        world.machines.front().ledger.on_conditions(
            {{.uuid = hardware.gpus[0].uuid, .outage = GpuOutage{"", routine}}});
    };
    const RunId run = world.submit(gpus(1));
    world.pass(5min);
    EXPECT_EQ(world.status(run), Status::pending);
    EXPECT_THAT(world.live(), SizeIs(1));
    EXPECT_EQ(world.made(), 1);
    if (routine) {
      world.machines.front().ledger.on_conditions({});
      world.speak(world.machines.front());
    }
    world.pass(3min);
    EXPECT_EQ(world.status(run), Status::running);
    EXPECT_EQ(world.made(), routine ? 1 : 2);
  }
}

TEST(Lifetime, AJobThatSleepsForThreeIdleDurationsKeepsItsNode) {
  World world;
  world.set_fleet(0, 2);
  const RunId run = world.submit(gpus(1), 16min);
  world.pass(21min);
  EXPECT_EQ(world.status(run), Status::done);
  EXPECT_THAT(world.live(), SizeIs(1));
  world.pass(2min);
  EXPECT_THAT(world.live(), IsEmpty());
  EXPECT_THAT(world.instances, IsEmpty());
}

TEST(Lifetime, ARestartDoesNotResetTheIdleTime) {
  World world;
  world.set_fleet(0, 2);
  world.submit(gpus(1), 1s);
  world.pass(4min);
  world.restart(1min);
  world.pass(70s);
  EXPECT_THAT(world.live(), IsEmpty());
}

TEST(Lifetime, AnAssignmentThatRacesADrainNeverFails) {
  for (Duration offset = -30ms; offset <= 90ms; offset += 2ms) {
    World world;
    world.set_fleet(0, 1, 10s);
    world.submit(gpus(1), 1s);
    world.pass(65s);
    world.pass(10s + offset - *world.state.nodes.at("cloud-1").idle_duration(world.now));
    const RunId run = world.submit(gpus(1), 1s);
    world.pass(3min);
    EXPECT_EQ(world.status(run), Status::done);
    EXPECT_EQ(world.run(run).jobs[0].key.number, 1);
  }
}

TEST(Lifetime, TheAgentRefusesADrainForWhatTheServerHasNotHeardOf) {
  World world;
  world.set_fleet(0, 1, 10s);
  world.submit(gpus(1), 1s);
  world.pass(65s);
  World::Machine& machine = world.machine("cloud-1");
  machine.ledger.on_conditions({{"0", {}, {{42, "python", "ann", gigabytes(20)}}}});
  world.pass(1h);
  EXPECT_THAT(world.live(), SizeIs(1));
  machine.ledger.on_conditions({});
  world.speak(machine);
  world.pass(15s);
  EXPECT_THAT(world.live(), IsEmpty());
}

TEST(Lifetime, AGangWhoseNodesBootMinutesApartStarts) {
  World world;
  world.set_fleet(0, 4, 1min);
  const RunId gang = world.submit(on_nodes(4, gpus(8)));
  world.pass(1s);
  for (int node = 1; node <= 4; ++node) world.cut(world.machine("cloud-" + std::to_string(node)), 2min * node);
  world.pass(9min);
  EXPECT_EQ(world.status(gang), Status::running);
  EXPECT_EQ(world.made(), 4);
}

TEST(Lifetime, WhenOneNodeOfAGangDiesExactlyOneIsLaunched) {
  World world;
  world.set_fleet(0, 3, 2s);
  const RunId gang = world.submit(retried_on_all(on_nodes(3, gpus(8))));
  world.pass(5min);
  world.destroy(world.machine("cloud-2"));
  world.pass(5min);
  EXPECT_EQ(world.status(gang), Status::running);
  EXPECT_EQ(world.made(), 4);
}

TEST(Lifetime, AGangThatHealsKeepsItsHealthyMachinesFromTheQueue) {
  World world;
  world.set_fleet(0, 3, 2s);
  const RunId gang = world.submit(retried_on_all(on_nodes(3, gpus(8))));
  world.pass(5min);
  const RunId other = world.try_submit(gpus(8), 1h, "main", "bob").value();
  const std::vector<Attempt> before = world.run(gang).jobs;
  world.destroy(world.machine(before[1].node));
  world.pass(5min);
  EXPECT_EQ(world.status(gang), Status::running);
  EXPECT_EQ(world.run(gang).jobs[0].node, before[0].node);
  EXPECT_EQ(world.run(gang).jobs[1].node, "cloud-4");
  EXPECT_EQ(world.run(gang).jobs[2].node, before[2].node);
  EXPECT_EQ(world.status(other), Status::pending);
}

TEST(Lifetime, AGangKeepsItsHealthyMachineWhileTheReplacementBootsForLongerThanTheHold) {
  World world;
  world.set_fleet(0, 2, 2s);
  const RunId gang = world.submit(retried_on_all(on_nodes(2, gpus(8))));
  world.pass(5min);
  world.weather.boot_time = 18min;
  world.destroy(world.machine("cloud-2"));
  world.pass(25min);
  EXPECT_EQ(world.status(gang), Status::running);
  EXPECT_EQ(world.made(), 3);
}

TEST(Lifetime, AHealingGangsMachineIsNotGivenBackToMakeRoomForAnotherRun) {
  World world;
  world.set_fleet(0, 2, 2s);
  RunSpec spec = retried_on_all(on_nodes(2, gpus(1)));
  spec.sourcing.instance_types = {"one"};
  const RunId gang = world.submit(spec);
  world.pass(5min);
  world.weather.refused = {"one"};
  world.destroy(world.machine("cloud-2"));
  world.pass(3min);
  ASSERT_EQ(world.status(gang), Status::pending);
  for (int count = 0; count < 2; ++count) ASSERT_TRUE(world.try_submit(gpus(8), 1h, "main", "bob"));
  world.pass(5min);
  EXPECT_THAT(world.live(), ::testing::Contains("one"));
}

TEST(Lifetime, AGangGetsMachinesOfItsOwnBesideAnothersSpare) {
  World world;
  world.set_fleet(0, 6);
  const RunId warm = world.submit(on_nodes(3, gpus(8)), 1min);
  world.pass(4min);
  ASSERT_EQ(world.status(warm), Status::done);
  RunSpec spec = retried_on_all(on_nodes(2, gpus(8)));
  spec.spares = 1;
  const RunId first = world.submit(spec);
  world.pass(10min);
  ASSERT_EQ(world.state.scheduler.spares_of(first).size(), 1);
  const RunId second = world.submit(on_nodes(2, gpus(8)));
  world.pass(5min);
  EXPECT_EQ(world.status(second), Status::running);
}

TEST(Lifetime, AMachineWhoseReplyWasLostIsFoundByItsTagAndDeleted) {
  for (const bool idempotent : {false, true}) {
    World world(usual_offers(), {.idempotent = idempotent});
    world.weather.lag = 30s;
    world.weather.lost_replies = 100;
    world.weather.boot_time = 10min;
    world.set_fleet(0, 4);
    const RunId run = world.submit(gpus(1));
    world.pass(10s);
    world.stop(run);
    world.weather.lost_replies = 0;
    world.pass(3min);
    EXPECT_EQ(world.made(), 1);
    EXPECT_THAT(world.live(), IsEmpty());
    EXPECT_THAT(world.instances, IsEmpty());
  }
}

TEST(Lifetime, AnUnansweredCreateCountsAsAbsentOnlyAfterTheListingLag) {
  World world(usual_offers(), {});
  world.set_fleet(0, 4);
  world.pass(1s);
  world.weather.lost_requests = 100;
  const RunId run = world.submit(gpus(1));
  world.pass(500ms);
  world.weather.lost_requests = 0;
  world.pass(59s);
  EXPECT_EQ(world.made(), 0);
  world.pass(3min);
  EXPECT_EQ(world.status(run), Status::running);
}

TEST(Lifetime, ANewServerWaitsOutTheListingLagByItsOwnClock) {
  World world(usual_offers(), {});
  world.set_fleet(1, 1);
  world.weather.lost_replies = 100;
  world.weather.lag = 50s;
  world.pass(2s);
  ASSERT_EQ(world.made(), 1);
  // The stored doubt is over early, as after a step of the clock.
  const std::string id = world.instances.begin()->first;
  world.instances.at(id).doubt_until = world.now;
  world.restart(1ms);
  world.pass(30s);
  EXPECT_TRUE(world.instances.contains(id));
  EXPECT_EQ(world.made(), 1);
}

TEST(Lifetime, VolumesThatAreAskedForAtOnceHaveIdsOfTheirOwn) {
  World world({{"one", 1.5, 8, 32, 1}}, {.idempotent = true, .has_volumes = true});
  const auto id_of_new = [&](const std::string& project) {
    EXPECT_TRUE(control::on_volume(world.state, project, {"data", "sky", "east"}, "ann", world.now));
    return world.state.cloud.volumes.at(project + "/data").record.id;
  };
  id_of_new("old");
  const std::string first = id_of_new("main");
  world.state.cloud.volumes.erase("old/data");
  EXPECT_NE(id_of_new("vision"), first);
}

TEST(Lifetime, DeletesThatFailForAnHourLeaveTheMachineOnRecord) {
  World world;
  world.set_fleet(0, 4);
  world.submit(gpus(1), 1s);
  world.weather.failed_deletes = 100;
  world.pass(30min);
  world.restart(1min);
  const RunId other = world.submit(gpus(4), 2h);
  world.pass(30min);
  EXPECT_EQ(world.status(other), Status::running);
  EXPECT_THAT(control::progress_of(world.state.cloud.instances.begin()->second, /*for_admin=*/true),
              HasSubstr("deleting it fails: it will not go"));
  world.weather.failed_deletes = 0;
  world.pass(2min);
  EXPECT_THAT(world.live(), ElementsAre("four"));
  EXPECT_THAT(world.instances, SizeIs(1));
}

TEST(Lifetime, AFleetThatIsDeletedAsARunComesLeavesNoMachine) {
  for (const Duration gap : {0ms, 20ms, 45ms, 300ms, 2000ms, 60'300ms, 90'000ms}) {
    World world;
    world.set_fleet(0, 4);
    const RunId run = world.submit(gpus(1), 10min);
    world.pass(gap);
    const bool started = !world.run(run).jobs.empty();
    world.delete_fleet();
    EXPECT_EQ(world.try_submit(gpus(1), 1h).has_value(), world.state.nodes.size() == 1);
    world.pass(20min);
    EXPECT_EQ(world.status(run), started ? Status::done : Status::pending);
    EXPECT_THAT(world.live(), IsEmpty());
    EXPECT_TRUE(world.state.cloud.fleets.empty());
  }
}

TEST(Lifetime, ARefusedTypeGivesWayToTheNextAndIsTriedEverLessOften) {
  World world;
  world.weather.refused = {"one"};
  world.set_fleet(0, 4);
  world.submit(gpus(1));
  world.pass(2s);
  EXPECT_THAT(world.live(), ElementsAre("four"));
  EXPECT_EQ(world.state.cloud.failures.back().cause.detail, "sold out");

  World only({{"one", 1.5, 8, 32, 1}});
  only.weather.refused = {"one"};
  only.set_fleet(0, 4);
  const RunId run = only.submit(gpus(1));
  only.pass(1h);
  EXPECT_THAT(only.why(run),
              HasSubstr("paused after a failure, such as one at sky (east): the backend refused that offer"));
  ASSERT_THAT(only.creates, SizeIs(12));
  EXPECT_NEAR((only.creates[3] - only.creates[2]) / 1s, 20, 1);
}

TEST(Lifetime, ALoweredMaximumDrainsBusyNodesAndKillsNoJob) {
  World world({{"one", 1.5, 8, 32, 1}});
  world.set_fleet(0, 3);
  for (int job = 0; job < 4; ++job) world.submit(gpus(1), 10min);
  world.pass(2min);
  world.set_fleet(0, 1);
  world.pass(1min);
  EXPECT_EQ(std::ranges::count(world.state.nodes, NodeStatus::draining,
                               [](const auto& node) { return node.second.status(); }),
            2);
  EXPECT_EQ(world.why(4_run), "fleet cloud is limited to 1 node");
  world.pass(9min);
  EXPECT_THAT(world.live(), SizeIs(1));
  world.pass(11min);
  for (const RunId run : {1_run, 2_run, 3_run, 4_run}) EXPECT_EQ(world.status(run), Status::done);
}

TEST(Lifetime, TheMinimumIsTheCheapestAndIsKept) {
  World world;
  world.set_fleet({.nodes = {1, 2, 3}});
  world.submit(gpus(8), 1min);
  world.pass(2min);
  EXPECT_THAT(world.live(), ElementsAre("cpu", "cpu", "eight"));
  world.pass(1h);
  EXPECT_THAT(world.live(), ElementsAre("cpu"));
}

TEST(Lifetime, AnIdleNodeMakesWayInAFleetThatIsFull) {
  World world;
  world.set_fleet(0, 1, 10h);
  world.submit(cores(2), 1s);
  world.pass(2min);
  const RunId run = world.submit(gpus(1));
  world.pass(2min);
  EXPECT_EQ(world.status(run), Status::running);
}

TEST(Lifetime, ALaunchThatIsNoLongerNeededIsCancelled) {
  World world;
  world.add_own_node("ours", machine(8, gigabytes(32), 1));
  world.set_fleet(0, 4);
  world.submit(gpus(1), 10s);
  const RunId run = world.submit(gpus(1));
  world.pass(5s);
  EXPECT_EQ(world.why(run), "waits for cloud-1 to boot: one at sky (east-a), $1.50 an hour");
  world.pass(15s);
  EXPECT_THAT(world.live(), IsEmpty());
}

TEST(Lifetime, ASweepDeletesWhatHasTheTagAndNothingElse) {
  World world;
  for (const char* id : {"inspan-ours-forgotten", "inspan-theirs-1", "inspan-oursB-1", "database"})
    world.add_stranger(id);
  world.pass(6min);
  EXPECT_THAT(world.live(), SizeIs(3));
  EXPECT_TRUE(world.machines.front().gone_at);
}

TEST(Lifetime, ASilentNodeWithAJobIsKeptAndOneWithoutIsNot) {
  World world({{"one", 1.5, 8, 32, 1}});
  world.add_own_node("ours", machine(1, gigabytes(1)));
  world.set_fleet(0, 2, 10h);
  const RunId run = world.submit(gpus(1), 3h);
  world.submit(gpus(1), 1s);
  world.pass(2min);
  for (const char* node : {"cloud-1", "cloud-2"}) world.cut(world.machine(node), 2h);
  world.pass(1h);
  EXPECT_THAT(world.live(), SizeIs(1));
  world.pass(3h);
  EXPECT_EQ(world.status(run), Status::done);
}

TEST(Lifetime, AMachineThatNeverJoinsIsGivenBack) {
  World world;
  world.weather.boot_time = 100h;
  world.set_fleet(0, 4);
  world.submit(gpus(1));
  world.pass(20min + 3s);
  EXPECT_TRUE(world.machine("cloud-1").gone_at);
  EXPECT_EQ(world.state.cloud.failures.back().cause.summary, "its agent did not connect within 20m");
}

TEST(Lifetime, NoticeFromTheCloudStopsTheJobAndItIsRetriedElsewhere) {
  World world;
  world.set_fleet(0, 4);
  const RunId run = world.submit(retried_on_all(gpus(1)));
  world.pass(5min);
  world.machine("cloud-1").ledger.on_reclaimed();
  world.speak(world.machine("cloud-1"));
  world.pass(1s);
  EXPECT_THAT(world.why(run), HasSubstr("the cloud is taking cloud-1 back"));
  world.pass(2min);
  EXPECT_EQ(world.run(run).jobs[0].node, "cloud-2");
  EXPECT_THAT(world.live(), SizeIs(1));
}

}  // namespace
}  // namespace inspan::testing
