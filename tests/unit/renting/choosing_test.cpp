// Which machines are rented.
#include "unit/renting/world.h"

namespace inspan::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<std::string> rented_for(const std::vector<RunSpec>& queue,
                                    const std::vector<Priced>& offers = usual_offers(), int most = 100) {
  World world(offers);
  world.set_fleet(0, most);
  for (const RunSpec& spec : queue) world.submit(spec);
  world.pass(2min);
  EXPECT_EQ(world.made(), std::ssize(world.live()));
  return world.live();
}

TEST(Choosing, TheCheapestSetForTheWholeQueue) {
  EXPECT_THAT(rented_for({gpus(1)}), ElementsAre("one"));
  EXPECT_THAT(rented_for(std::vector(3, gpus(1))), ElementsAre("one", "one", "one"));
  EXPECT_THAT(rented_for(std::vector(5, gpus(1))), ElementsAre("four", "one"));
  EXPECT_THAT(rented_for(std::vector(7, gpus(1))), ElementsAre("eight"));
  EXPECT_THAT(rented_for({gpus(1), gpus(4), gpus(2), share(500), share(250), cores(2)}), ElementsAre("eight"));
  EXPECT_THAT(rented_for(std::vector(4, share(250))), ElementsAre("one"));
}

TEST(Choosing, EqualJobsCostWhatTheBestMixDoes) {
  simulation::Random random(7);
  for (int round = 0; round < 60; ++round) {
    std::vector<Priced> offers;
    for (const int count : {1, 2, 4, 8})
      offers.push_back({std::to_string(count), count * random.between(70, 130) / 100.0, 8 * count, 32 * count, count});
    const int jobs = random.between(1, 20);
    std::vector<double> best(jobs + 1, 1e9);
    best[0] = 0;
    for (int left = 1; left <= jobs; ++left) {
      for (const Priced& offer : offers)
        best[left] = std::min(best[left], offer.dollars + best[std::max(left - offer.gpus, 0)]);
    }
    double bill = 0;
    for (const std::string& type : rented_for(std::vector(jobs, gpus(1)), offers))
      bill += std::ranges::find(offers, type, &Priced::name)->dollars;
    EXPECT_NEAR(bill, best[jobs], best[jobs] * 0.005) << "round " << round;
  }
}

TEST(Choosing, ALaunchIsRequestedWithin100Milliseconds) {
  World world;
  world.weather.call_time = 0s;
  world.set_fleet(0, 4);
  world.pass(1min);
  world.submit(gpus(1));
  world.pass(50ms);
  EXPECT_EQ(world.made(), 1);
}

TEST(Choosing, AnArrayIsRentedForAsAWhole) {
  RunSpec spec = gpus(1);
  spec.array = Array{0, 99, 16};
  EXPECT_THAT(rented_for({spec}), ElementsAre("eight", "eight"));
}

TEST(Choosing, WithFewPlacesItRentsLargerMachines) {
  EXPECT_THAT(rented_for(std::vector(3, gpus(1)), usual_offers(), 1), ElementsAre("four"));
}

TEST(Choosing, WorkWithoutAGpuRentsNoGpuUnasked) {
  World world({{"cheap-gpu", 0.1, 8, 32, 1}, {"small", 0.01, 1, 2}, {"cpu", 0.2, 4, 16}});
  world.set_fleet(0, 4);
  world.submit({});
  world.submit(gpus(0, 0));
  world.pass(2min);
  EXPECT_THAT(world.live(), ElementsAre("cpu"));
  EXPECT_THAT(world.try_submit(cores(8), 1h).error().message,
              HasSubstr("of 3 offers, cpu=8.. (the run) removed 2; no GPUs (the run asks for none) removed 1"));
  RunSpec asked = cores(8);
  asked.sourcing.instance_types = {"CHEAP-GPU"};
  world.submit(asked);
  world.pass(2min);
  EXPECT_THAT(world.live(), ElementsAre("cheap-gpu", "cpu"));
}

TEST(Choosing, SpotAndPriceAreTheRunsToSay) {
  World world({{"spot", 0.5, 8, 32, 2, "east", true}, {"firm", 2, 8, 32, 2}});
  world.set_fleet({.sourcing = {.spot = SpotPolicy::either}});
  RunSpec thrifty = gpus(1);
  thrifty.sourcing.max_price = Microdollars{1'000'000};
  EXPECT_THAT(world.try_submit(thrifty, 1h).error().message,
              AllOf(HasSubstr("spot_policy=on-demand (the default for the run) removed 1"),
                    HasSubstr("max_price=$1 (the run) removed 1")));
  thrifty.sourcing.spot = SpotPolicy::either;
  world.submit(thrifty);
  world.pass(2min);
  const RunId firm = world.submit(gpus(1));
  world.pass(2min);
  EXPECT_THAT(world.live(), ElementsAre("firm", "spot"));
  EXPECT_EQ(world.run(firm).jobs[0].node, "cloud-2");
}

TEST(Choosing, OwnNodesGoFirstAndGuaranteesAreKept) {
  World world;
  world.add_own_node("ours", machine(64, gigabytes(256), 2));
  ASSERT_TRUE(control::on_projects(world.state, {{"vision", {cells(1, 1)}}}, "root", world.now));
  world.set_fleet(0, 4);
  const RunId first = world.submit(gpus(1));
  const RunId second = world.submit(gpus(1));
  world.pass(2min);
  const RunId owner = world.try_submit(gpus(1), 1h, "vision").value();
  world.pass(2min);
  EXPECT_EQ(world.run(first).jobs[0].node, "ours");
  EXPECT_EQ(world.run(second).jobs[0].node, "cloud-1");
  EXPECT_EQ(world.run(owner).jobs[0].node, "ours");
  EXPECT_EQ(world.made(), 1);
}

TEST(Choosing, NothingIsRentedPastAProjectsLimits) {
  World world;
  world.set_fleet(0, 10);
  ASSERT_TRUE(control::on_projects(world.state,
                                   {{.name = "main", .limits = {.project = {.gpus = kWholeGpu * 2}}},
                                    {.name = "poor", .limits = {.hourly_cost = Microdollars{2'000'000}}}},
                                   "root", world.now));
  for (int job = 0; job < 8; ++job) world.submit(gpus(1));
  const RunId first = world.try_submit(gpus(1), 1h, "poor").value();
  const RunId second = world.try_submit(gpus(1), 1h, "poor").value();
  EXPECT_THAT(world.try_submit(gpus(4), 1h, "poor").error().message,
              HasSubstr("costs $5 an hour, and project poor is limited to $2"));
  world.pass(3min);
  EXPECT_THAT(world.live(), ElementsAre("one", "one", "one"));
  EXPECT_EQ(world.status(first), Status::running);
  EXPECT_EQ(world.why(second), "$1.50 more an hour would take project poor past its limit of $2");
}

TEST(Choosing, AMachineSoldAs32GigabytesThatHas31StartsItsRun) {
  World world;
  world.weather.truly = [](Hardware& hardware) { hardware.memory = gigabytes(309) / 10; };
  world.set_fleet(0, 4);
  RunSpec spec = gpus(1);
  spec.resources.memory = {gigabytes(32), gigabytes(32)};
  const RunId run = world.submit(spec);
  world.pass(2min);
  world.restart(1s);
  world.pass(10min);
  EXPECT_EQ(world.made(), 1);
  EXPECT_EQ(world.run(run).jobs[0].grant.memory, gigabytes(309) / 10);
  EXPECT_EQ(world.run(run).jobs[0].grant.reasons.back(),
            "memory: trimmed from 32GB to 30.9GB, since the machine is sold as 32GB and has 30.9GB");
  EXPECT_EQ(world.state.scheduler.node_index().node(scheduler::NodeId(0)).free.memory, Bytes{});
}

TEST(Choosing, ATypeThatLacksWhatItWasSoldWithIsNotRentedAgain) {
  World world({{"one", 1.5, 8, 32, 1}});
  world.weather.truly = [](Hardware& hardware) { hardware.gpus.clear(); };
  world.set_fleet(0, 4);
  const RunId run = world.submit(gpus(1));
  world.pass(50min);
  EXPECT_EQ(world.made(), 1);
  EXPECT_THAT(world.live(), IsEmpty());
  EXPECT_THAT(world.why(run), HasSubstr("a machine such as one at sky (east) does not hold it"));
}

TEST(Choosing, ATypeWhoseDriverCameLateIsRentedAgain) {
  World world({{"one", 1.5, 8, 32, 1}});
  Hardware with_driver;
  world.weather.truly = [&](Hardware& hardware) {
    if (world.made() == 1) with_driver = std::exchange(hardware, machine(8, hardware.memory));
  };
  world.set_fleet(0, 4);
  const RunId first = world.submit(gpus(1));
  world.pass(2min);
  world.machines.front().ledger.on_hardware(with_driver);
  world.speak(world.machines.front());
  world.pass(1s);
  const RunId second = world.submit(gpus(1));
  world.pass(2min);
  EXPECT_THAT((std::vector{world.status(first), world.status(second)}), ::testing::Each(Status::running));
}

TEST(Choosing, ARunAloneOnItsMachineGetsAllTheGpusThatItsRangeAllows) {
  World world({{"eight", 8, 64, 256, 8}});
  world.set_fleet(0, 4);
  const RunId run = world.submit(gpus(1, 6));
  world.pass(2min);
  EXPECT_EQ(world.run(run).jobs[0].grant.devices.size(), 6);
}

TEST(Choosing, SmallWorkKeepsNoDearMachineUpUnlessItCanHaveNoOther) {
  for (const int most : {1, 2}) {
    World world;
    world.set_fleet(0, most);
    world.submit(gpus(8), 1min);
    world.pass(3min);
    const RunId small = world.submit(cores(2), 10h);
    world.pass(20min);
    EXPECT_EQ(world.status(small), Status::running);
    EXPECT_THAT(world.live(), ElementsAre(most == 1 ? "eight" : "cpu"));
  }
}

TEST(Choosing, MachinesThatWouldBeHeldForAnotherGangAreNotRentedAgainAndAgain) {
  World world({{"four", 5, 32, 128, 4}});
  world.set_fleet(0, 3);
  world.submit(gpus(4), 2h);
  world.pass(5min);
  const RunId pair = world.submit(on_nodes(2, gpus(4)));
  const RunId trio = world.submit(at_priority(5, on_nodes(3, gpus(4))));
  world.pass(10min);
  EXPECT_LE(world.made(), 3);
  world.pass(5h);
  EXPECT_EQ(std::pair(world.status(pair), world.status(trio)), std::pair(Status::done, Status::done));
}

TEST(Choosing, AGangIsInOneZoneAndNeverAstrideOwnNodes) {
  World world;
  world.add_own_node("ours", machine(64, gigabytes(256), 8));
  world.set_fleet(0, 8);
  world.weather.refused = {"east-a"};
  const RunId gang = world.submit(on_nodes(3, gpus(8)));
  world.pass(3min);
  ASSERT_EQ(world.status(gang), Status::running);
  EXPECT_EQ(world.made(), 3);
  for (const Attempt& job : world.run(gang).jobs)
    EXPECT_EQ(world.machine(job.node).instance.lease.offer.zone, "east-b");
}

TEST(Choosing, AVolumeIsOnOneMachineThoughAnotherRunTakesThat) {
  World world({{"one", 1.5, 8, 32, 1}}, {.idempotent = true, .has_volumes = true});
  world.set_fleet(0, 4);
  ASSERT_TRUE(control::on_volume(world.state, "main", {"data", "sky", "east", "east-b"}, "ann", world.now));
  world.pass(1s);
  RunSpec with_data = gpus(1);
  with_data.volumes = {{.path = "/data", .name = "data"}};
  const std::vector<RunId> runs{world.submit(gpus(1)), world.submit(with_data), world.submit(with_data)};
  world.pass(1s);
  const auto has_it = [](const World::Machine& each) { return !each.instance.volume_ids.empty(); };
  EXPECT_EQ(std::ranges::count_if(world.machines, has_it), 1);
  world.pass(4h);
  for (const RunId id : runs) EXPECT_EQ(world.status(id), Status::done);
}

TEST(Choosing, ARunThatComesWithinItsLimitsDuringAPlanWaitsForItsVolume) {
  World world({{"cpu", 0.8, 16, 64}, {"one", 1.5, 8, 32, 1}}, {.idempotent = true, .has_volumes = true});
  world.set_fleet(0, 4);
  world.weather.call_time = 20s;
  ASSERT_TRUE(control::on_projects(world.state, {{.name = "main", .limits = {.project = {.cpus = kCore * 10}}}}, "root",
                                   world.now));
  ASSERT_TRUE(control::on_volume(world.state, "main", {"data", "sky", "east", "east-b"}, "ann", world.now));
  world.pass(1s);
  // One plan sees all three runs, and at first the second seems to take up the limit. Once the first run is placed and
  // has its default of seven cores, the second is past the limit and the third is within it.
  world.submit(gpus(1), 1min);
  world.submit(cores(10), 1min);
  RunSpec with_data = cores(2);
  with_data.volumes = {{.path = "/data", .name = "data"}};
  const RunId third = world.submit(with_data, 1min);
  world.pass(5s);
  EXPECT_EQ(world.why(third), "volume data is not ready");
  world.pass(1h);
  EXPECT_EQ(world.status(third), Status::done);
}

TEST(Choosing, AVolumeGoesWithItsRunFromMachineToMachine) {
  World world(usual_offers(), {.idempotent = true, .has_volumes = true});
  world.set_fleet(0, 4);
  ASSERT_TRUE(
      control::on_volume(world.state, "main", {"data", "sky", "east", "east-b", gigabytes(10)}, "ann", world.now));
  world.pass(1s);
  const auto with_data = [](RunSpec spec) {
    spec.volumes = {{.path = "/data", .name = "data"}};
    return spec;
  };
  const RunId first = world.submit(with_data(gpus(1)), 10min);
  const RunId second = world.submit(with_data(gpus(4)), 10min);
  world.pass(5min);
  EXPECT_EQ(world.machine(world.run(first).jobs.at(0).node).instance.lease.offer.zone, "east-b");
  EXPECT_EQ(world.why(second), "volume data is on cloud-1, which has no room for it");
  EXPECT_THAT(control::on_delete_volume(world.state, "main/data", "ann", world.now).error().message,
              HasSubstr("uses volume data"));
  world.pass(9min);
  EXPECT_EQ(world.status(second), Status::running);
  EXPECT_THAT(world.live(), ElementsAre("four"));
  EXPECT_LT(world.machine("cloud-1").gone_at, world.machine("cloud-2").made_at);
}

TEST(Choosing, ANodeForASingleJobGoesWithIt) {
  World world(usual_offers(), {.idempotent = true, .single_job = true});
  world.set_fleet(0, 4);
  world.submit(share(250), 1min);
  world.submit(share(250), 10min);
  world.pass(3min);
  EXPECT_EQ(world.made(), 2);
  EXPECT_THAT(world.live(), ElementsAre("one"));
}

TEST(Choosing, ANodeForASingleJobTakesNoSecondAfterARestart) {
  World world(usual_offers(), {.idempotent = true, .single_job = true});
  world.set_fleet(0, 4);
  const RunId first = world.submit(share(250), 1min);
  for (int waited = 0; waited < 300'000 && world.status(first) != Status::done; ++waited) world.pass(1ms);
  ASSERT_EQ(world.status(first), Status::done);
  world.restart(1s);
  const RunId second = world.submit(share(250), 10min);
  world.pass(3min);
  EXPECT_EQ(world.status(second), Status::running);
  EXPECT_EQ(world.made(), 2);
}

}  // namespace
}  // namespace inspan::testing
