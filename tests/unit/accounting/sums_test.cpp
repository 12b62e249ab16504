// The ledger of a simulated cluster against sums that the test keeps itself.
#include <cmath>

#include "unit/accounting/accounted_world.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using api::UsageBy;

void expect_whole(const Capacity& parts) {
  EXPECT_NEAR(parts.used + parts.unused + parts.unmeasured, parts.granted, 1e-6);
  EXPECT_NEAR(parts.granted + parts.held + parts.stranded + parts.unhealthy + parts.free, parts.total + parts.overlap,
              1e-6);
  EXPECT_GE(
      std::min({parts.used, parts.unused, parts.unmeasured, parts.held, parts.stranded, parts.unhealthy, parts.free}),
      0);
  EXPECT_NEAR(parts.overlap, 0, 1e-6);
}

void check_period(AccountedWorld& accounted, Time since, Time until) {
  const api::UsageReport whole = accounted.report({since, until});
  for (const std::string project : {"main", "vision"}) {
    for (const UsageBy by :
         {UsageBy::project, UsageBy::user, UsageBy::node, UsageBy::fleet, UsageBy::run, UsageBy::hour, UsageBy::day}) {
      const api::UsageReport own =
          accounted.report({.since = since, .until = until, .by = by, .limit = 3}, std::vector{project});
      double sum = own.others ? own.others->gpu_hours.granted : 0;
      for (const api::UsageRow& row : own.rows) sum += row.gpu_hours.granted;
      EXPECT_NEAR(sum, accounted.granted(project, since, until), 1e-6) << project << " by " << name_of(by);
      const api::UsageReport all =
          accounted.report({.since = since, .until = until, .by = by, .limit = 100'000}, std::vector{project});
      EXPECT_NEAR(all.total.gpu_hours.granted, sum, 1e-6) << project << " by " << name_of(by);
      EXPECT_NEAR(all.total.cost, own.total.cost, 1e-6);
    }
  }
  for (const Capacity& parts : {whole.capacity.gpu_hours, whole.capacity.cpu_hours, whole.capacity.memory_gb_hours})
    expect_whole(parts);
  EXPECT_NEAR(whole.capacity.gpu_hours.granted, whole.total.gpu_hours.granted, 1e-6);
  EXPECT_LE(whole.total.cost, whole.capacity.bill + 1e-6);
}

// Here the parts are exact, and not scaled to fit.
void check_moment(const World& world) {
  for (const auto& [name, standing] : control::node_capacities(world.state)) {
    for (const std::size_t resource : {kGpus, kCpus, kMemory}) {
      const CapacityParts& parts = standing.parts[resource];
      EXPECT_LE(standing.granted[resource] + parts.held + parts.stranded + parts.unhealthy, parts.total + 1e-9) << name;
      EXPECT_GE(std::min({parts.held, parts.stranded, parts.unhealthy}), -1e-9) << name;
    }
  }
}

TEST(Ledger, ThePartsSumToTheWholeAndTheJobsToTheirProjectAcrossRestarts) {
  for (int seed = 1; seed <= 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    AccountedWorld accounted(seed);
    World& world = accounted.world;
    simulation::Random& random = world.random;
    const Time began = world.now;
    for (const char* name : {"a", "b"}) world.add_own_node(name, machine(64, gigabytes(256), 8));
    ASSERT_TRUE(control::on_price(world.state, "a", Microdollars{8'000'000}, "root", world.now));
    ASSERT_TRUE(control::on_projects(world.state, {{"vision", {cells(2, 2)}}}, "root", world.now));
    if (seed % 2 == 0) world.set_fleet(0, 2);
    for (int turn = 0; turn < 80 || world.now - began < accounting::kHourlyRetention + 2 * accounting::kDay; ++turn) {
      RunSpec spec = random.one_of({gpus(1), gpus(2), gpus(8), share(250), cores(60), on_nodes(2, gpus(2))});
      spec.preemptible = random.one_in(3);
      // Compilers differ in the order in which they evaluate arguments.
      const char* project = random.one_of({"main", "vision"});
      std::ignore = world.try_submit(spec, random.one_of<Duration>({1s, 20min, 3h, 30h}), project);
      if (random.one_in(6)) world.stop(RunId(random.below(std::ssize(world.runs) + 1)));
      ASSERT_TRUE(control::on_drain(world.state, "b", random.one_in(8), "root", world.now));
      if (random.one_in(8)) {
        world.restart(random.one_of<Duration>({1s, 2h}));
        accounted.started = world.now;
      }
      accounted.pass(random.one_of<Duration>({10s, 7min, 50min, 14h}));
      check_moment(world);
      if (random.one_in(2)) accounted.update_ledger();
    }
    accounted.update_ledger();
    const api::UsageReport all = accounted.report({began});
    for (const api::UsageRow& row : all.rows) EXPECT_NEAR(*row.gpu_hours.used, accounted.used[row.name], 1e-6);
    if (seed % 2 == 1) {
      EXPECT_NEAR(all.capacity.gpu_hours.total, 16 * in_hours(world.now - began), 0.01);
      EXPECT_NEAR(all.capacity.bill, 8 * in_hours(world.now - began), 0.01);
    }
    check_period(accounted, began, world.now + 1ms);
    const Time since = began + std::chrono::seconds(random.below(static_cast<int>((world.now - began) / 1s)));
    check_period(accounted, since, std::min<Time>(since + random.one_of<Duration>({10min, 5h, 80h}), world.now));
  }
}

TEST(Ledger, ARentedMachineIsOnTheBillFromItsLaunchUntilItIsGone) {
  AccountedWorld accounted(1);
  const Time began = accounted.world.now;
  accounted.world.set_fleet(0, 1, 9min);
  accounted.world.submit(gpus(1), 50min);
  accounted.pass(3h);
  accounted.update_ledger();
  const api::UsageReport report = accounted.report({began});
  EXPECT_NEAR(report.capacity.bill, 1.5, 0.002);
  EXPECT_NEAR(report.capacity.gpu_hours.free, 9.0 / 60, 0.002);
}

TEST(Ledger, IsKeptForThirteenMonths) {
  AccountedWorld accounted(1);
  const Time began = accounted.world.now;
  accounted.world.add_own_node("a", machine(8, gigabytes(32), 1));
  accounted.world.submit(gpus(1), 1h);
  accounted.pass(2h);
  for (const auto& [days, hours] : {std::pair(397, 1), {6, 0}}) {
    accounted.world.now += std::chrono::days(days);
    accounted.update_ledger();
    EXPECT_NEAR(accounted.report({.since = began, .by = UsageBy::run}).total.gpu_hours.granted, hours, 0.001);
    EXPECT_NEAR(accounted.report({began - 48h}).total.gpu_hours.granted, hours, 0.001);
  }
}

TEST(Capacity, GpusWithNoCoresLeftAndTheRestOfAShareAreStranded) {
  World world;
  world.add_own_node("a", machine(8, gigabytes(32), 2));
  RunSpec spec = share(500);
  spec.resources.gpu->share->memory = gigabytes(20);
  spec.resources.cpu = cores(1).resources.cpu;
  world.submit(spec);
  EXPECT_EQ(control::node_capacities(world.state).at("a").parts[kGpus].stranded, 0);
  world.submit(cores(7));
  EXPECT_EQ(control::node_capacities(world.state).at("a").parts[kGpus].stranded, 1.5);
}

TEST(Capacity, TheLargestRunLeavesGuaranteesAlone) {
  World world;
  for (const char* name : {"a", "b", "c", "d"}) world.add_own_node(name, machine(64, gigabytes(256), 8));
  ASSERT_TRUE(control::on_projects(world.state, {{"vision", {cells(1, 8)}}}, "root", world.now));
  world.submit(gpus(2));
  const auto largest = control::largest_runs(world.state.scheduler, {.id = 99_run, .project = "main"}, world.now).at(0);
  EXPECT_EQ(std::tuple(largest.on_one_node, largest.nodes, largest.each), std::tuple(8, 3, 6));
}

}  // namespace
}  // namespace inspan::testing
