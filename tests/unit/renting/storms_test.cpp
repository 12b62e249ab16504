// Random work under lost replies, lagging lists, failures and restarts.
#include "unit/ids.h"
#include "unit/renting/world.h"
#include "unit/seeds.h"

namespace inspan::testing {
namespace {

RunSpec random_spec(simulation::Random& random) {
  RunSpec spec = random.one_of({gpus(1), gpus(1), gpus(2), gpus(1, 8), gpus(8), share(250), cores(2),
                                on_nodes(2, gpus(4)), on_nodes(3, gpus(1))});
  if (random.one_in(12)) spec.array = Array{0, random.between(1, 6)};
  spec.preemptible = random.one_in(4);
  spec.priority = random.below(2);
  return retried_on_all(std::move(spec));
}

CloudFleet random_fleet(simulation::Random& random, const std::string& name) {
  const int least = random.one_in(4) ? 1 : 0;
  return {.name = name,
          .nodes = {least, least, random.between(1, 7)},
          .idle_duration = random.one_of<Duration>({0s, 20s, 5min})};
}

void act(World& world) {
  simulation::Random& random = world.random;
  World::Machine* machine = random.pick(world.machines, [](const World::Machine& each) {
    return each.booted && !each.gone_at && !each.instance.id.empty();
  });
  const std::string fleet = random.one_of({"a", "b"});
  const int choice = random.below(100);
  if (choice < 3) world.resume_fleet(fleet);
  if (choice >= 3 && choice < 55)
    std::ignore = world.try_submit(random_spec(random), random.one_of<Duration>({1s, 30s, 5min, 20min}));
  if (choice >= 55 && choice < 67) world.stop(RunId(random.below(std::ssize(world.runs) + 1)));
  if (choice >= 67 && choice < 75) world.set_fleet(random_fleet(random, fleet));
  if (choice >= 75 && choice < 78) world.delete_fleet(fleet);
  if (choice >= 78 && choice < 86) world.restart(random.one_of<Duration>({10ms, 5s, 10min}));
  if (choice >= 86 && choice < 93 && machine != nullptr)
    world.cut(*machine, random.one_of<Duration>({1s, 1min, 12min}));
  if (choice >= 93 && choice < 97 && machine != nullptr) world.destroy(*machine);
  if (choice >= 97 && machine != nullptr) {
    machine->ledger.on_reclaimed();
    world.speak(*machine);
  }
  world.weather.boot_time = random.one_of<Duration>({100ms, 30s, 3min});
  world.weather.call_time = random.one_of<Duration>({1ms, 200ms, 20s});
  world.pass(random.one_of<Duration>({0ms, 10ms, 45ms, 300ms, 4s, 40s, 4min}));
}

void weather_a_storm(std::uint64_t seed) {
  World world(usual_offers(), {.idempotent = seed % 2 == 0}, seed);
  simulation::Random& random = world.random;
  const auto some = [&] { return random.one_of({0, 10, 40}); };
  world.weather = {.lag = random.one_of<Duration>({0s, 30s, 59s}),
                   .lost_replies = some(),
                   .lost_requests = some(),
                   .refusals = some(),
                   .failed_deletes = some(),
                   .failed_lists = some(),
                   .never_join = some()};
  world.add_stranger("inspan-theirs-1");
  if (random.one_in(2)) world.add_own_node("ours", machine(16, gigabytes(64), 2));
  world.set_fleet(random_fleet(random, "a"));
  for (int turn = 0; turn < 120 && !::testing::Test::HasFailure(); ++turn) act(world);

  world.weather = {.lag = world.weather.lag};
  world.delete_fleet("b");
  world.set_fleet({.name = "a", .nodes = {0, 0, 8}});
  for (int hour = 0; hour < 30 && !world.state.runs.empty(); ++hour) {
    if (hour < 2) world.resume_fleet("a");
    world.pass(1h);
  }
  for (const auto& [id, run] : world.runs) {
    ASSERT_TRUE(is_final(run.state.status))
        << "run " << id << " is " << name_of(run.state.status) << ": "
        << (run.state.status == Status::pending && !run.state.elements ? world.why(id) : "");
    const bool was_stopped =
        world.stopped.contains(id) || world.stopped.contains(run.submission->origin.parent.value_or(id));
    EXPECT_TRUE(run.state.status != Status::failed || run.state.elements || was_stopped)
        << "run " << id << ": " << run.state.reason;
  }
  world.pass(30min);
  EXPECT_THAT(world.live(), ::testing::ElementsAre("stranger"));
  EXPECT_TRUE(world.instances.empty());
}

TEST(Storms, NoMachineIsLeakedOrKilledAndEveryRunEnds) {
  for (int seed = first_seed(); seed <= last_seed(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    weather_a_storm(seed);
  }
}

// Each machine fails in one of the ways in which a machine can be paid for and do nothing.
void break_every_machine(World& world) {
  world.weather.never_join = world.random.one_of({0, 50, 100});
  world.weather.truly = [&world](const Hardware& hardware) {
    for (World::Machine& each : world.machines) {
      if (!each.link.is_set() || hardware.gpus.empty() || !each.ledger.conditions().empty()) continue;
      std::vector<GpuCondition> conditions;
      conditions.reserve(hardware.gpus.size());
      for (const Gpu& gpu : hardware.gpus)
        conditions.push_back({.uuid = gpu.uuid, .outage = GpuOutage{"its test fails"}});
      each.ledger.on_conditions(conditions);
    }
  };
  world.weather.on_boot = [&world](World::Machine& machine) {
    if (world.random.one_in(3)) world.destroy(machine);
    if (world.random.one_in(2)) world.cut(machine, 1000h);
  };
}

void pay_for_nothing(std::uint64_t seed) {
  World world({{"one", 1.5, 8, 32, 1}, {"four", 5, 32, 128, 4}, {"eight", 8, 64, 256, 8}},
              {.idempotent = seed % 2 == 0}, seed);
  simulation::Random& random = world.random;
  world.weather = {.lag = random.one_of<Duration>({0s, 59s}),
                   .lost_replies = random.one_of({0, 20}),
                   .failed_lists = random.one_of({0, 20})};
  break_every_machine(world);
  const int least = random.below(2);
  const int most = random.between(3, 6);
  world.set_fleet(least, most);
  for (int turn = 0; turn < 40; ++turn) {
    world.submit(retried_on_all(random.one_of({gpus(1), gpus(8), on_nodes(2, gpus(4))})), 1min);
    if (random.one_in(5)) world.restart(5s);
    world.pass(random.one_of<Duration>({1s, 3min, 30min, 3h}));
  }
  world.pass(3h);
  ASSERT_TRUE(world.is_suspended());
  EXPECT_THAT(world.live(), ::testing::IsEmpty());
  // That is three tries and what was under way at the last, each for the boot timeout, and as much again for restarts.
  EXPECT_LT(world.spent(), 4 * most * 8 * (2.0 / 3));

  world.weather = {};
  world.resume_fleet();
  world.pass(5h);
  for (const auto& [id, run] : world.runs) EXPECT_EQ(run.state.status, Status::done) << "run " << id;
}

TEST(Storms, SpendingIsBoundedWhenNoMachineWorks) {
  for (int seed = first_seed(); seed <= last_seed(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    pay_for_nothing(seed);
  }
}

}  // namespace
}  // namespace inspan::testing
