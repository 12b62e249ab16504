// Guarantees on random clusters, under random work: whole GPUs, shares, gangs, jobs without GPUs, and opportunistic
// work, preemptible or not.
#include <cstdlib>

#include "unit/ids.h"
#include "unit/scheduler/world.h"
#include "unit/seeds.h"

namespace inspan::testing {
namespace {

constexpr int kEvents = 120;

const int kFirstSeed = inspan::testing::first_seed();
const int kLastSeed = inspan::testing::last_seed(100);

// Runs that an event should have started at once: after one event in 200 at most.
const int kMaxFoundByReview = std::max(kLastSeed - kFirstSeed + 1, 100) * kEvents / 200;

// A project alone on a cluster whose nodes are its cells, with no guarantees at all. It refuses what it could never
// hold, and a run that goes elsewhere as opportunistic work is cancelled here. Every other must be admitted at the same
// event, and to the same place.
class PrivateCluster {
 public:
  PrivateCluster(const World& world, const std::string& project) : world_(world) {
    for (const auto& [id, cell] : world.scheduler.cells().all) {
      for (int member = 0; world.scheduler.projects().project(cell.project_id).policy.name == project &&
                           member < std::ssize(cell.members);
           ++member) {
        const scheduler::Node& own = world.scheduler.cells().virtual_node({id, member});
        Hardware hardware = own.rack.empty() ? *own.hardware : in_rack(own.rack, *own.hardware);
        for (Gpu& gpu : hardware.gpus) gpu.uuid = std::to_string(gpu.index);
        const std::string name = fmt::format("{}.{}", id.value(), member);
        alone_.set_node(name, hardware, own.kind->machine.partial ? "parts" : "whole", world.now);
        alone_.set_health(name, scheduler::Health::ready, world.now);
      }
    }
    const ProjectPolicy* policy = world.scheduler.policy_of(project);
    const ProjectPolicy own{project, {}, policy == nullptr ? Limits() : policy->limits};
    EXPECT_TRUE(alone_.set_projects(std::vector{own}, world.now));
  }

  void enqueue(scheduler::Request request) {
    scheduler::Demand demand = *request.demand;
    if (demand.nodes() > 1) demand.fleets = {"whole"};
    request.demand = std::make_shared<const scheduler::Demand>(demand);
    if (!scheduler::why_never(alone_, request)) alone_.enqueue(std::move(request));
  }

  void end(RunId run) {
    alone_.withdraw(run, world_.now);
    for (int job = 0; alone_.runs().contains(run); ++job) alone_.release(run, job, world_.now);
  }

  // Its victims leave at once, since the time that they take is no part of an admission.
  std::optional<Decision> next_admission() {
    while (std::optional<Decision> decision = alone_.next(world_.now)) {
      if (decision->kind == Decision::Kind::start) return decision;
      if (decision->kind == Decision::Kind::evict) end(decision->run);
    }
    return std::nullopt;
  }

  void expect_none() {
    const std::optional<Decision> own = next_admission();
    EXPECT_FALSE(own) << "alone, run " << own->run << " would be admitted now";
  }

  void expect_same(const Decision& shared) {
    if (!shared.placements.front().seat) {
      expect_none();
      return end(shared.run);
    }
    const std::optional<Decision> own = next_admission();
    ASSERT_TRUE(own)
        << "alone, run " << shared.run << " would wait: "
        << scheduler::blockers_of(alone_, shared.run, world_.now, &scheduler::Request::name).front().message;
    ASSERT_EQ(own->run, shared.run);
    for (std::size_t job = 0; job < shared.placements.size(); ++job) {
      const CellBinding& cell_binding = *shared.placements[job].seat;
      const Grant& grant = own->placements[job].grant;
      EXPECT_EQ(own->placements[job].node, fmt::format("{}.{}", cell_binding.cell, cell_binding.member));
      EXPECT_EQ(std::pair(grant.cpus, grant.memory),
                std::pair(shared.placements[job].grant.cpus, shared.placements[job].grant.memory));
      EXPECT_TRUE(std::ranges::is_permutation(cell_binding.gpus, grant.devices, {}, {}, &DeviceGrant::index));
    }
  }

 private:
  const World& world_;
  scheduler::Scheduler alone_;
};

// Does a little of anything that users do. `on_end` hears of a run before it ends.
void act(World& world, const std::function<void(RunId)>& on_end) {
  if (world.random.one_in(3)) world.now += 1min * world.random.between(1, 30);
  const std::vector<RunId> leaving = world.leaving();
  const std::optional<RunId> run =
      !leaving.empty() && world.random.one_in(2) ? *world.random.pick(leaving) : world.some_run();
  if (!run || world.random.below(30) >= std::ssize(world.known) / 2 + 3) return world.submit_some();
  on_end(*run);
  world.end(*run);
}

TEST(Guarantees, HoldOnHealthyNodesWhateverOthersDo) {
  std::map<std::string, int> seen;
  int found_by_review = 0;
  for (int seed = kFirstSeed; seed <= kLastSeed && !HasFailure(); ++seed) {
    World world(seed);
    std::map<std::string, PrivateCluster> alone;
    for (const char* project : {"a", "b", "c", "unguaranteed"}) alone.try_emplace(project, world, project);
    const auto private_of = [&](RunId run) -> PrivateCluster& { return alone.at(world.known.at(run).request.project); };
    std::vector<RunId> displaced;
    world.on_enqueue = [&](const Site::Known& run) { private_of(run.request.run).enqueue(run.request); };
    world.on_decision = [&](const Decision& decision) {
      const Site::Known& run = world.known.at(decision.run);
      if (decision.kind == Decision::Kind::cancel_nomination) displaced.push_back(decision.run);
      if (decision.kind == Decision::Kind::evict) {
        expect_victim_agreed_and_was_outranked(world, decision, false);
        ++seen[run.admitted_to_cells ? "evictions in cells" : "borrowers evicted"];
      }
      if (decision.placements.empty() || run.phase != Phase::waiting) return;
      ++seen[decision.placements.front().seat  ? "guaranteed"
             : run.request.demand->preemptible ? "borrowing"
                                               : "non-preemptible"];
      private_of(decision.run).expect_same(decision);
      for (const RunId id : std::exchange(displaced, {})) world.on_enqueue(world.known.at(id));
    };
    for (int event = 0; event < kEvents && !HasFailure(); ++event) {
      SCOPED_TRACE(fmt::format("seed {}, event {}", seed, event));
      act(world, [&](RunId run) { private_of(run).end(run); });
      for (auto& [project, own] : alone) own.expect_none();
      expect_every_cell_bindable(world);
      expect_nothing_given_twice(world, false);
      expect_nothing_missed(world, found_by_review);
      if (event % 4 == 0) expect_every_project_can_fill_its_cells(world);
    }
    SCOPED_TRACE(fmt::format("seed {}, at the end", seed));
    world.on_enqueue = nullptr;
    world.on_decision = nullptr;
    expect_all_given_back(world);
  }
  EXPECT_LE(found_by_review, kMaxFoundByReview);
  // A few seeds, as when one is replayed, need not have some of everything.
  if (kLastSeed - kFirstSeed < 20) return;
  for (const char* kind : {"guaranteed", "borrowing", "non-preemptible", "borrowers evicted", "evictions in cells"})
    EXPECT_GT(seen[kind], 30) << kind;
}

TEST(Guarantees, AreRestoredAfterNodesAndPoliciesHaveChanged) {
  using scheduler::Health;
  int found_by_review = 0;
  for (int seed = kFirstSeed; seed <= kLastSeed && !HasFailure(); ++seed) {
    World world(seed);
    world.on_decision = [&](const Decision& decision) {
      if (decision.kind == Decision::Kind::evict) expect_victim_agreed_and_was_outranked(world, decision, true);
    };
    for (int event = 0; event < kEvents && !HasFailure(); ++event) {
      SCOPED_TRACE(fmt::format("seed {}, event {}", seed, event));
      if (world.random.one_in(8)) {
        world.set_health(world.random.pick(world.hosts)->first,
                         world.random.one_of({Health::ready, Health::ready, Health::not_ready, Health::unschedulable}));
      } else if (world.random.one_in(10)) {
        ProjectPolicy policy = world.some_policy(*world.random.pick(kGuaranteed));
        if (world.random.one_in(3)) policy.limits.per_user.gpus = kWholeGpu * world.random.between(2, 8);
        world.apply({policy});
      } else {
        act(world, [](RunId /*unused*/) {});
      }
      expect_nothing_given_twice(world, true);
      expect_nothing_missed(world, found_by_review);
    }
    SCOPED_TRACE(fmt::format("seed {}, at the end", seed));
    for (const auto& [name, host] : world.hosts) world.set_health(name, Health::ready);
    expect_all_given_back(world);
  }
  EXPECT_LE(found_by_review, kMaxFoundByReview);
}

}  // namespace
}  // namespace inspan::testing
