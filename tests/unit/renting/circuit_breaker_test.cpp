// Renting that keeps failing stops, and no machine is paid for long without doing work.
#include "core/control/cloud/circuit_breaker.h"

#include "core/control/cloud/failed_machines.h"
#include "core/control/cloud/renting.h"
#include "unit/ids.h"
#include "unit/renting/world.h"

namespace inspan::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

std::vector<Priced> one_offer() {
  return {{"one", 1.5, 8, 32, 1}};
}

std::vector<std::string> tried(const World& world) {
  std::vector<std::string> offers;
  for (const World::Machine& each : world.machines)
    offers.push_back(each.instance.lease.offer.machine.name + " " + each.instance.lease.offer.region);
  return offers;
}

void expect_suspension(World& world, const std::string& cause) {
  world.pass(24h);
  EXPECT_TRUE(world.is_suspended());
  EXPECT_EQ(world.made(), 3);
  EXPECT_THAT(world.live(), IsEmpty());
  EXPECT_THAT(world.said("fleet.suspended"), ElementsAre(HasSubstr(cause)));
}

TEST(Fuse, MachinesThatNeverJoinSuspendTheFleetOverRestartsUntilItIsResumed) {
  World world;
  world.weather.never_join = 100;
  world.set_fleet(0, 4);
  const RunId run = world.submit(gpus(1));
  world.pass(30min);
  world.restart(1min);
  expect_suspension(world, "its agent did not connect within 20m");
  EXPECT_THAT(tried(world), ElementsAre("one east", "four east", "eight east"));
  world.restart(1min);
  world.set_fleet(0, 5);
  world.weather.never_join = 0;
  world.pass(5h);
  EXPECT_THAT(world.why(run),
              AllOf(HasSubstr("`inspan fleet resume cloud`"), HasSubstr("four at sky (east-a): its agent")));
  world.resume_fleet();
  world.pass(2min);
  EXPECT_EQ(world.status(run), Status::running);
  EXPECT_THAT(world.live(), ElementsAre("one"));
}

TEST(Fuse, AnotherRegionIsTriedBeforeTheFleetIsSuspendedAndAMachineThatWorksClearsTheCount) {
  World world({{"a", 1, 8, 32, 1}, {"b", 2, 8, 32, 1}, {"c", 3, 8, 32, 1}, {"d", 4, 8, 32, 1, "west"}});
  world.weather.broken = {"east"};
  world.set_fleet(0, 4);
  for (int day = 0; day < 3; ++day) {
    const RunId run = world.submit(gpus(1));
    world.pass(24h);
    EXPECT_EQ(world.status(run), Status::done);
  }
  EXPECT_EQ(std::ranges::count(tried(world), "c east"), 0);
}

TEST(Fuse, MachinesThatFailTogetherAreOneTry) {
  World world(one_offer());
  world.weather.never_join = 100;
  world.set_fleet(5, 5);
  world.pass(10min);
  world.weather.never_join = 0;
  world.pass(1h);
  EXPECT_THAT(world.state.nodes, SizeIs(5));
  EXPECT_THAT(world.state.cloud.fleets.at("cloud").wasted, IsEmpty());
}

TEST(Fuse, MachinesWithoutGpusThatWorkDoNotExcuseThoseWithGpus) {
  World world({{"cpu", 0.2, 4, 16}, {"one", 1.5, 8, 32, 1}});
  world.weather.broken = {"one"};
  world.set_fleet(0, 4, 0s);
  world.submit(gpus(1));
  for (int turn = 0; turn < 20; ++turn) {
    world.submit(cores(2), 1s);
    world.pass(10min);
  }
  EXPECT_EQ(std::ranges::count(tried(world), "one east"), 3);
}

TEST(Fuse, MachinesWhoseCreationOutlastsTheBootTimeoutCountToo) {
  World world(one_offer(), {.idempotent = true, .boot_limit = 1min});
  world.weather.call_time = 45s;
  world.set_fleet(1, 1);
  expect_suspension(world, "its agent did not connect within 1m");
}

TEST(Fuse, RefusalsCostNothingAndSuspendNothing) {
  World world;
  world.weather.refusals = 100;
  world.set_fleet(1, 4);
  world.pass(5h);
  world.weather.refusals = 0;
  world.pass(15min);
  EXPECT_THAT(world.state.nodes, SizeIs(1));
}

TEST(Fuse, AFleetsMinimumThatFallsSilentIsNotReplacedForEver) {
  World world(one_offer());
  world.weather.on_boot = [&](World::Machine& machine) { world.cut(machine, 100h); };
  world.set_fleet(1, 1);
  expect_suspension(world, "it joined and fell silent");
  const RunId run = world.submit(gpus(1));
  world.pass(1s);
  EXPECT_THAT(world.why(run), HasSubstr("has stopped renting"));
}

TEST(Fuse, AFleetsMinimumWhoseGpusFailOrNeverFinishTheirTestsIsGivenBack) {
  const std::vector<GpuCondition> conditions{{.uuid = "0", .outage = GpuOutage{"its self-test failed"}},
                                             {.uuid = "0", .outage = GpuOutage{"its self-test", true}},
                                             {.uuid = "0", .fault = GpuFault{Time(1s), "its self-test failed"}}};
  for (const GpuCondition& condition : conditions) {
    World world(one_offer());
    world.weather.on_boot = [&](World::Machine& machine) {
      machine.ledger.on_conditions({condition});
      world.speak(machine);
    };
    world.set_fleet(1, 1);
    expect_suspension(world, "its self-test");
  }
}

TEST(Fuse, AFleetsMinimumThatLacksItsGpusIsGivenBack) {
  World world(one_offer());
  world.weather.truly = [](Hardware& hardware) { hardware.gpus.clear(); };
  world.set_fleet(1, 1);
  expect_suspension(world, "its agent finds 0 of its 1 GPU");
}

TEST(Fuse, MachinesThatStayUnhealthyAreReplacedOneAtATime) {
  for (const int least : {0, 1}) {
    World world(one_offer());
    world.weather.truly = [&](const Hardware& /*unused*/) {
      world.machines.back().ledger.on_health({.faults = {{"disk", "its disk is full"}}});
    };
    world.set_fleet(least, 8, 1h);
    if (least == 0) world.submit(gpus(1));
    expect_suspension(world, "it stayed unhealthy: its disk is full");
  }
}

TEST(Fuse, MachinesThatTheirRunCannotUseAreNotRentedForEver) {
  World world(one_offer());
  world.weather.truly = [](Hardware& hardware) { hardware.container_engine.reset(); };
  world.set_fleet(0, 1);
  RunSpec spec = gpus(1);
  spec.image = "busybox";
  spec.retry = Retry{.duration = 100h};
  world.submit(spec);
  world.pass(24h);
  EXPECT_EQ(world.made(), 3);
  EXPECT_THAT(world.said("fleet.suspended"), ElementsAre(HasSubstr("could not start on it")));
}

TEST(Fuse, AJobThatBringsMachinesDownStopsRentingOnlyForItsRun) {
  World world(one_offer());
  world.weather.on_start = [&](World::Machine& machine, const inspan::Run& run) {
    if (run.submission->user == "ann") world.cut(machine, 100h);
  };
  world.set_fleet(0, 4, 0s);
  const RunId broken = world.submit(retried_on_all(gpus(1)));
  world.pass(24h);
  EXPECT_EQ(world.made(), 3);
  EXPECT_THAT(world.why(broken), HasSubstr("has stopped renting for run 1 of ann"));
  const RunId other = *world.try_submit(gpus(1), 1min, "main", "bob");
  world.pass(24h);
  EXPECT_EQ(world.status(other), Status::done);
  EXPECT_FALSE(world.is_suspended());
  EXPECT_LE(world.made(), 5);
}

TEST(Fuse, AJobThatKeepsBringingAFleetsMinimumDownIsStopped) {
  World world(one_offer());
  world.weather.on_start = [&](World::Machine& machine, const inspan::Run& /*unused*/) { world.cut(machine, 100h); };
  world.set_fleet(1, 1);
  const RunId broken = world.submit(retried_on_all(gpus(1)));
  world.pass(24h);
  EXPECT_EQ(world.status(broken), Status::terminated);
  EXPECT_EQ(world.made(), 5);
  EXPECT_THAT(world.live(), SizeIs(1));
}

TEST(Fuse, AUserWhoseRunsFailToStartOnPodAfterPodStopsRentingOnlyForThemselves) {
  World world(one_offer(), {.idempotent = true, .single_job = true, .pod_image = "inspan"});
  world.set_fleet(0, 4);
  RunSpec spec = gpus(1);
  spec.image = "broken";
  spec.commands = {"true"};
  world.weather.failed_starts = 100;
  for (int turn = 0; turn < 20; ++turn) {
    world.submit(spec);
    world.pass(10min);
  }
  EXPECT_EQ(world.made(), 10);
  EXPECT_THAT(world.why(20_run), HasSubstr("for the runs of ann"));
  world.weather.failed_starts = 0;
  spec.image = "sound";
  const RunId other = *world.try_submit(spec, 1min, "main", "bob");
  world.pass(5min);
  EXPECT_EQ(world.status(other), Status::done);
}

TEST(LostMachines, TheOnlyMachineIsDeletedAndItsJobIsRetriedOnlyOnceItIsGone) {
  World world(one_offer());
  world.set_fleet(0, 4);
  const RunId run = world.submit(retried_on_all(gpus(1)), 10h);
  world.pass(1h);
  world.weather.failed_deletes = 100;
  world.cut(world.machine("cloud-1"), 20min);
  world.pass(6min);
  EXPECT_EQ(world.state.nodes.at("cloud-1").status(), NodeStatus::lost);
  world.restart(1min);
  world.pass(1h);
  EXPECT_EQ(world.made(), 1);
  EXPECT_THAT(world.said("machine.stranded"), ElementsAre(HasSubstr("has not confirmed its deletion")));
  world.weather.failed_deletes = 0;
  world.pass(5min);
  EXPECT_EQ(world.status(run), Status::running);
  EXPECT_EQ(world.run(run).jobs[0].node, "cloud-2");
}

TEST(LostMachines, AServerThatIsItselfCutOffDeletesNothing) {
  World world(one_offer());
  world.set_fleet(0, 4);
  const RunId run = world.submit(retried_on_all(gpus(1)), 10h);
  world.pass(1h);
  world.weather.failed_lists = 100;
  world.cut(world.machine("cloud-1"), 2h + 2min);
  world.pass(2h);
  world.weather.failed_lists = 0;
  world.pass(10h);
  EXPECT_EQ(world.status(run), Status::done);
  EXPECT_EQ(world.made(), 1);
}

TEST(LostMachines, SeveralThatFallSilentTogetherAreGivenLonger) {
  World world(one_offer());
  world.set_fleet(0, 2);
  for (int job = 0; job < 2; ++job) world.submit(retried_on_all(gpus(1)), 10h);
  world.pass(1h);
  for (World::Machine& each : world.machines) world.cut(each, 100h);
  world.pass(14min);
  EXPECT_THAT(world.said("node.lost"), IsEmpty());
  world.pass(5min);
  EXPECT_EQ(world.made(), 4);
}

TEST(LostMachines, WithoutRetryOneIsKeptUntilItsJobsTimeIsUp) {
  World world(one_offer());
  world.set_fleet(0, 4);
  const RunId run = world.submit(lasting(2h, gpus(1)), 10h);
  world.pass(1h);
  world.cut(world.machine("cloud-1"), 100h);
  world.pass(1h);
  EXPECT_THAT(world.live(), SizeIs(1));
  world.pass(10min);
  EXPECT_THAT(world.live(), IsEmpty());
  EXPECT_EQ(world.status(run), Status::failed);
}

TEST(LostMachines, WithNoLimitEitherOneIsAnnouncedAgainAndAgain) {
  World world(one_offer());
  world.set_fleet(0, 4);
  const RunId run = world.submit(gpus(1), 100h);
  world.pass(1h);
  world.cut(world.machine("cloud-1"), 100h);
  world.pass(10h);
  EXPECT_THAT(world.said("machine.stranded"),
              AllOf(SizeIs(3), ::testing::Each(HasSubstr("still costs $1.50 an hour"))));
  world.stop(run);
  world.pass(1min);
  EXPECT_THAT(world.live(), IsEmpty());
}

TEST(Listings, OneThatLagsDoesNotBringADeletedMachineBack) {
  World world(one_offer());
  world.set_fleet(0, 4, 0s);
  world.submit(gpus(1), 1s);
  world.pass(70s);
  ASSERT_THAT(world.instances, IsEmpty());
  const BackendAnswer stale{.machines = {{world.machines.front().instance.id, "its id", "east"}}};
  control::on_backend_answer(world.state, {.backend = "sky", .at = world.now}, stale, world.now);
  world.step();
  EXPECT_THAT(world.instances, IsEmpty());

  // One that does exist is deleted once no lag can explain it.
  world.machines.front().gone_at.reset();
  world.machines.front().made_at = {};
  world.pass(70s);
  EXPECT_THAT(world.live(), IsEmpty());
}

TEST(Listings, ARegionThatCannotBeListedLosesNoMachine) {
  World world(one_offer());
  world.weather.boot_time = 10min;
  world.set_fleet(1, 1);
  world.pass(5min);
  const BackendCall backend_call{.backend = "sky", .at = world.now, .regions = {"east"}};
  control::on_backend_answer(world.state, backend_call, {.unlisted = {{"east", "it is down"}}}, world.now);
  world.step();
  EXPECT_THAT(world.instances, SizeIs(1));
}

TEST(Denials, EachPausesOnlyWhatItHoldsFor) {
  using Scope = BackendAnswer::Scope;
  const std::vector<Priced> offers{{"a", 1, 8, 32, 1, "east", true},
                                   {"b", 2, 8, 32, 1, "east", true},
                                   {"c", 3, 8, 32, 1},
                                   {"d", 4, 8, 32, 1, "west"}};
  for (const auto& [scope, rented] : {std::pair(Scope::offer, "b"), {Scope::spot, "c"}, {Scope::region, "d"}}) {
    World world(offers);
    world.weather.denies = [own = scope](const Offer& offer) {
      const BackendAnswer denial{.kind = BackendAnswer::Kind::denied, .message = "account 42 may not", .scope = own};
      return offer.machine.name == "a" ? std::optional(denial) : std::nullopt;
    };
    world.set_fleet({.nodes = {1, 1, 1}, .sourcing = {.spot = SpotPolicy::either}});
    world.pass(2s);
    EXPECT_THAT(world.live(), ElementsAre(rented));
    EXPECT_THAT(world.said("machine.failed"), ElementsAre(Not(HasSubstr("account 42"))));
  }
}

TEST(FullFleets, SmallRunsRentWhileAGangWaitsForEarlierRunsAndThenLetItStart) {
  World world(one_offer());
  world.set_fleet(0, 3);
  world.submit(gpus(1), 5h);
  world.pass(5min);
  const RunId gang = world.submit(on_nodes(3, gpus(1)), 10min);
  const RunId small = world.submit(gpus(1), 10min);
  world.pass(15min);
  EXPECT_EQ(world.status(small), Status::done);
  for (int turn = 0; turn < 60; ++turn) {
    world.submit(gpus(1), 25min);
    world.pass(6min);
  }
  EXPECT_EQ(world.status(gang), Status::done);
}

TEST(FullFleets, ARunThatNeedsAnotherTypeRentsAFreePlaceBehindAGang) {
  World world({{"cpu", 0.2, 4, 16}, {"one", 1.5, 8, 32, 1}});
  world.set_fleet(0, 2);
  world.submit(cores(4), 5h);
  world.pass(5min);
  const RunId gang = world.submit(on_nodes(2, gpus(1)), 10min);
  const RunId small = world.submit(gpus(1), 10min);
  world.pass(15min);
  EXPECT_EQ(world.status(small), Status::done);
  world.pass(6h);
  EXPECT_EQ(world.status(gang), Status::done);
}

}  // namespace
}  // namespace inspan::testing
