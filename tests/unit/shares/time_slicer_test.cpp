// What jobs get of their GPUs, in the simulation of cluster.h. Figures are percentages of a GPU's time.
#include <algorithm>
#include <bit>

#include <gmock/gmock.h>

#include "cluster.h"
#include "unit/ids.h"

namespace inspan::shares::simulation {
namespace {

using stand_in::Slicing;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;

constexpr Program kSaturating{};
constexpr Program kLight{.kernel = 20us, .gap = 100us};
constexpr Program kMedium{.kernel = 60us, .gap = 100us, .sync_every = 500};
constexpr Program kHeavy{.kernel = 80us, .gap = 100us, .sync_every = 500};
constexpr Program kCollectives{.kernel = 100us, .collective_every = 5};

using Jobs = std::vector<std::pair<Share, Program>>;

Share on_two(Share share = {}) {
  share.gpus = {0, 1};
  return share;
}

const Jobs kBusyNeighbours{{{.gpus = {0}}, kSaturating}, {{.gpus = {1}, .starts_after = 7ms}, kSaturating}};

Jobs beside_busy_neighbours(const Share& share, const Program& program) {
  Jobs jobs = kBusyNeighbours;
  jobs.insert(jobs.begin(), {share, program});
  return jobs;
}

auto near(double percent, double tolerance = 2) {
  return DoubleNear(percent, tolerance);
}

// NVIDIA publishes neither its time slice nor the cost of a switch, so every case runs with several.
struct Shares : testing::TestWithParam<Slicing> {
  static std::vector<double> settled(const Jobs& jobs, bool uses_inspan = true, int gpus_per_node = 8) {
    Cluster cluster(GetParam(), uses_inspan, gpus_per_node);
    for (const auto& [share, program] : jobs) cluster.add(share, program);
    // The first job to start queues a second of work while it is alone, and then makes up for that.
    cluster.run(4s);
    return cluster.run(4s);
  }

  static void expect_no_slower_than_without(const Jobs& jobs, double fraction) {
    const std::vector<double> with = settled(jobs);
    const std::vector<double> without = settled(jobs, false);
    for (std::size_t job = 0; job < jobs.size(); ++job) EXPECT_GE(with[job], fraction * without[job]) << "job " << job;
  }

  Cluster cluster{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, Shares,
                         testing::Values(Slicing{}, Slicing{.slice = 1'000'000, .switch_cost = 10'000},
                                         Slicing{.slice = 50'000, .switch_cost = 0}),
                         [](const auto& each) { return std::to_string(each.param.slice / 1000) + "us"; });

TEST_P(Shares, TwoLightJobsBothRunAtFullSpeedWhateverTheirPercentages) {
  EXPECT_THAT(settled({{{}, kLight}, {{}, kLight}}), Each(Ge(19)));
  EXPECT_THAT(settled({{{.percent = 10}, kLight}, {{.percent = 90}, kLight}}), Each(Ge(19)));
  EXPECT_THAT(settled(Jobs(4, {{.percent = 25}, kLight})), Each(Ge(19)));
}

TEST_P(Shares, ASaturatingJobGetsWhatALightOneLeaves) {
  for (const int percent : {30, 50, 70}) {
    EXPECT_THAT(settled({{{.percent = percent}, kLight}, {{.percent = 100 - percent}, kSaturating}}),
                ElementsAre(Ge(19), Ge(75)));
  }
  const Program varied{.kernel = 20us, .gap = 100us, .sync_every = 1000, .varies = true};
  EXPECT_THAT(settled({{{}, varied}, {{}, kSaturating}}), ElementsAre(Ge(19), Ge(75)));
}

TEST_P(Shares, ALightJobThatWaitsForEachKernelIsNoSlowerThanWithoutAndLeavesTheRest) {
  const Jobs jobs{{{}, {.kernel = 20us, .gap = 80us, .sync_every = 1}}, {{}, kSaturating}};
  EXPECT_THAT(settled(jobs), ElementsAre(Ge(0.95 * settled(jobs, false)[0]), Ge(75)));
  expect_no_slower_than_without({jobs[0], jobs[0]}, 0.95);
}

TEST_P(Shares, JobsThatHalfFillTheGpuAreNoSlowerThanWithout) {
  expect_no_slower_than_without({{{}, kMedium}, {{}, kMedium}}, 0.95);
  expect_no_slower_than_without({{{}, kMedium}, {{}, kSaturating}}, 0.95);
}

TEST_P(Shares, ALighterJobIsStillHeldToItsPercentage) {
  EXPECT_THAT(settled({{{.percent = 10}, kLight}, {{.percent = 90}, kSaturating}}), ElementsAre(near(10, 3), Ge(86)));
  EXPECT_THAT(settled({{{.percent = 30}, kMedium}, {{.percent = 70}, kSaturating}}),
              ElementsAre(near(30, 5), near(70, 5)));
}

TEST_P(Shares, AJobThatWouldUseMoreThanHalfOfTheGpuGetsMoreThanHalfIfItsPercentageAllows) {
  EXPECT_THAT(settled({{{.percent = 10}, kSaturating}, {{.percent = 70}, kHeavy}}), ElementsAre(Ge(10), Ge(70)));
  EXPECT_THAT(settled({{{.percent = 30}, kSaturating}, {{.percent = 70}, kHeavy}}), ElementsAre(Ge(25), Ge(60)));
}

TEST_P(Shares, WhatSuchAJobLeavesGoesToItsNeighbour) {
  for (const Program program : {kHeavy, Program{.kernel = 70us, .gap = 100us}}) {
    const std::vector<double> got = settled({{{.percent = 10}, kSaturating}, {{.percent = 70}, program}});
    EXPECT_GE(got[0] + got[1], 93);
    EXPECT_GE(got[1], 68);
  }
}

TEST_P(Shares, FewOfALightJobsLaunchesCostAnEvent) {
  const Job& light = cluster.add({}, kLight);
  cluster.add({}, kSaturating);
  cluster.run(1s);
  cluster.run(2s);
  EXPECT_LT(light.tracked * 10, light.launches);
}

TEST_P(Shares, ThirtyToSeventyHoldsWhateverTheKernels) {
  const std::vector<Program> programs{kSaturating,
                                      {.kernel = 50us, .varies = true},
                                      {.kernel = 40ms},
                                      {.kernel = 200us, .sync_every = 1},
                                      {.kernel = 200us, .gap = 40us, .sync_every = 1}};
  for (std::size_t small = 0; small < programs.size(); ++small) {
    for (const std::size_t large : {small, (small + 1) % programs.size(), (small + 3) % programs.size()}) {
      Cluster pair(GetParam());
      pair.add({.percent = 30}, programs[small]);
      pair.add({.percent = 70}, programs[large]);
      // Each job begins alone, and queues as much as the driver takes.
      pair.run(small == 2 || large == 2 ? 45s : 2s);
      const std::vector<double> got = pair.run(4s);
      EXPECT_NEAR(100 * got[0] / (got[0] + got[1]), 30, 5) << small << " beside " << large;
      EXPECT_GE(got[0] + got[1], 80) << small << " beside " << large;
    }
  }
}

TEST_P(Shares, ThirtyToSeventyHoldsBesideALightJob) {
  EXPECT_THAT(settled({{{.percent = 21}, kSaturating}, {{.percent = 49}, kSaturating}, {{.percent = 30}, kLight}}),
              ElementsAre(near(24), near(55, 3), Ge(19)));
}

TEST_P(Shares, AJobThatChangesIsTreatedAsWhatItHasBecomeWithinSeconds) {
  Job& changing = cluster.add({.percent = 30}, kLight);
  cluster.add({.percent = 70}, {.sync_every = 100});
  for (const Program heavy :
       {Program{.sync_every = 10}, Program{.sync_every = 40}, Program{.sync_every = 500}, kSaturating}) {
    changing.program = kLight;
    cluster.run(3s);
    EXPECT_THAT(cluster.run(2s), ElementsAre(Ge(19), Ge(75)));
    changing.program = heavy;
    cluster.run(3s);
    EXPECT_THAT(cluster.run(6s), ElementsAre(near(30, 5), near(70, 5))) << heavy.sync_every;
  }
}

TEST_P(Shares, AServiceAnswersAboutAsQuicklyAsWithout) {
  const auto latency = [](Program program, bool uses_inspan) {
    Cluster pair(GetParam(), uses_inspan);
    Job& service = pair.add({}, program);
    pair.add({}, kSaturating);
    pair.run(2s);
    EXPECT_GE(pair.run(40s)[1], 85);
    std::ranges::sort(service.latencies);
    const auto slow =
        std::chrono::duration<double, std::milli>(service.latencies.at(service.latencies.size() * 95 / 100));
    return slow.count();
  };
  for (const Nanoseconds pause : {20ms, 300ms}) {
    for (const Program request : {Program{.kernel = 2ms, .sync_every = 1, .pause = pause},
                                  Program{.kernel = 20us, .gap = 100us, .sync_every = 50, .pause = pause}})
      EXPECT_LE(latency(request, true), latency(request, false) + 1);
  }
}

TEST_P(Shares, AJobWithCollectivesGetsItsPartBesideBusyNeighbours) {
  for (const bool one_thread : {false, true}) {
    for (const int every : {1, 5, 50, 500}) {
      const Program program{.kernel = 100us, .collective_every = every, .varies = every == 50};
      EXPECT_THAT(settled(beside_busy_neighbours(on_two({.one_thread = one_thread}), program)),
                  ElementsAre(Ge(40), Ge(45), Ge(45)))
          << "a collective every " << every << (one_thread ? ", in one thread" : "");
    }
  }
  EXPECT_THAT(settled(beside_busy_neighbours(on_two(), {.kernel = 2ms, .collective_every = 3})),
              ElementsAre(Ge(40), Ge(45), Ge(45)));
}

TEST_P(Shares, AJobWithCollectivesGetsItsPartOnFourGpus) {
  Jobs jobs{{{.percent = 30, .gpus = {0, 1, 2, 3}}, kCollectives}};
  for (const int gpu : {0, 1, 2, 3}) jobs.push_back({{.percent = 70, .gpus = {gpu}}, kSaturating});
  EXPECT_THAT(settled(jobs), ElementsAre(near(30, 5), Ge(65), Ge(65), Ge(65), Ge(65)));
}

TEST_P(Shares, TwoJobsWithCollectivesThatStartOutOfStepBothGetTheirPart) {
  EXPECT_THAT(settled({{on_two(), kCollectives}, {on_two({.starts_after = 7ms}), kCollectives}}), Each(Ge(40)));
  EXPECT_THAT(settled({{on_two(), kCollectives}, {{.gpus = {1, 2}}, kCollectives}, {{.gpus = {0}}, kSaturating}}),
              Each(Ge(40)));
}

TEST_P(Shares, ALighterJobWithCollectivesGetsAtLeastItsPartOfItsSpeedAlone) {
  for (const Nanoseconds kernel : {20us, 60us}) {
    const Program program{.kernel = kernel, .gap = 100us, .sync_every = 200, .collective_every = 5};
    const double alone = settled({{on_two(), program}})[0];
    EXPECT_THAT(settled(beside_busy_neighbours(on_two(), program)), ElementsAre(Ge(0.4 * alone), Ge(45), Ge(45)));
  }
}

TEST_P(Shares, AJobIsHeldBackOnlyOnTheGpusThatItShares) {
  EXPECT_THAT(settled({{on_two(), kCollectives}, kBusyNeighbours[0]}), Each(Ge(45)));
  EXPECT_THAT(settled({{on_two(), kSaturating}, kBusyNeighbours[0]}), ElementsAre(near(75), near(50)));
  EXPECT_THAT(settled(beside_busy_neighbours(on_two(), kSaturating)), Each(Ge(45)));
}

TEST_P(Shares, ARunOnSeveralNodesIsNotHeldBackWithinItsPercentage) {
  const Jobs jobs = beside_busy_neighbours(on_two({.spans_nodes = true}), kCollectives);
  // Whether the cards' slices coincide is luck, with inspan or without, so only what holding back would cost is ruled
  // out.
  EXPECT_THAT(settled(jobs, true, 1), ElementsAre(Ge(15), Ge(47), Ge(47)));
}

TEST_P(Shares, ARunOnSeveralNodesLeavesItsNeighboursTheirPercentages) {
  const auto beside = [](int percent, const Program& own, const Share& other, const Program& neighbour) {
    Share second = other;
    second.gpus = {1};
    second.starts_after = 7ms;
    return settled({{on_two({.percent = percent, .spans_nodes = true}), own}, {other, neighbour}, {second, neighbour}},
                   true, 1);
  };
  EXPECT_THAT(beside(30, kSaturating, {.percent = 70}, kSaturating), ElementsAre(near(30, 4), Ge(66), Ge(66)));
  EXPECT_THAT(beside(70, kSaturating, {.percent = 30}, kSaturating), ElementsAre(near(70, 5), Ge(25), Ge(25)));
  EXPECT_THAT(beside(10, kSaturating, {.percent = 70}, kSaturating), ElementsAre(Ge(9), Ge(80), Ge(80)));
  EXPECT_THAT(beside(50, kSaturating, {.percent = 50}, kHeavy), Each(Ge(47)));
  EXPECT_THAT(beside(10, kSaturating, {.percent = 70, .spans_nodes = true}, kSaturating),
              ElementsAre(Ge(9), Ge(70), Ge(70)));
  EXPECT_THAT(beside(10, kSaturating, {.percent = 70}, kLight), ElementsAre(Ge(75), Ge(19), Ge(19)));
  EXPECT_THAT(beside(30, kLight, {.percent = 70}, kSaturating), ElementsAre(Ge(19), Ge(75), Ge(75)));
  EXPECT_THAT(beside(10, kSaturating, {.percent = 30, .strict = true}, kSaturating),
              ElementsAre(Ge(60), near(30), near(30)));
  for (const int every : {50, 500}) {
    EXPECT_THAT(beside(10, {.kernel = 100us, .collective_every = every}, {.percent = 70}, kSaturating),
                ElementsAre(Ge(9), Ge(80), Ge(80)));
  }
  // With a collective every half a millisecond, a rank that is held back nearly always leaves another waiting on its
  // GPU. That is why the scheduler books half of the time for such a run.
  EXPECT_THAT(beside(50, kCollectives, {.percent = 50}, kSaturating), ElementsAre(Ge(15), Ge(48), Ge(48)));
}

// Each kernel of the smaller share fills one gap of the larger, so the most that a split allows is a mix of both jobs
// running freely and the larger running alone.
TEST_P(Shares, ASplitOfJobsThatWaitForEachKernelCostsNoMoreThanItMust) {
  const Program program{.kernel = 200us, .gap = 60us, .sync_every = 1};
  const Jobs jobs{{{.percent = 30}, program}, {{.percent = 70}, program}};
  const double alone = settled({jobs[1]}, false)[0];
  const double each = settled(jobs, false)[0];
  const std::vector<double> got = settled(jobs);
  const double together = got[0] / each;
  EXPECT_NEAR(100 * got[0] / (got[0] + got[1]), 30, 5);
  EXPECT_GE(got[1], 0.97 * (together * each + (1 - together) * alone));
}

TEST_P(Shares, TheRanksOfAStrictRunOnSeveralNodesLaunchAtTheSameTimes) {
  const Program program{.kernel = 100us, .sync_every = 50, .collective_every = 5};
  EXPECT_THAT(settled({{on_two({.percent = 30, .strict = true, .spans_nodes = true}), program}}, true, 1),
              ElementsAre(near(30, 3)));
}

TEST_P(Shares, AStrictJobGetsItsPercentageAndNoMore) {
  const Share strict{.percent = 30, .strict = true};
  EXPECT_THAT(settled({{strict, {.kernel = 5ms}}}), ElementsAre(near(30, 1)));
  EXPECT_THAT(settled({{strict, kMedium}}), ElementsAre(near(30)));
  EXPECT_THAT(settled({{strict, kLight}}), ElementsAre(Ge(19)));
  EXPECT_THAT(settled({{on_two(strict), kCollectives}}), ElementsAre(near(28, 3)));
  EXPECT_THAT(settled({{strict, kSaturating}, {{.percent = 30}, kSaturating}}), ElementsAre(near(30), near(70)));
  EXPECT_THAT(settled({{strict, kLight}, {{.percent = 30}, kSaturating}}), ElementsAre(Ge(19), Ge(75)));
}

TEST_P(Shares, JobsWithTheReleasedLibraryStillTakeTurnsAndGetOnlyOrdersThatTheyKnow) {
  const Share released{.percent = 30, .released_library = true};
  EXPECT_THAT(settled({{released, kSaturating}, {{.percent = 70}, kSaturating}}), ElementsAre(near(30), near(70)));
  EXPECT_THAT(settled({{released, kSaturating}, {{.percent = 70}, kLight}}), ElementsAre(Ge(75), Ge(19)));
  EXPECT_THAT(settled(beside_busy_neighbours(on_two({.released_library = true}), kCollectives)),
              ElementsAre(Ge(10), Ge(40), Ge(40)));
}

TEST_P(Shares, AJobDoesNotGainByHavingMoreProcesses) {
  EXPECT_THAT(settled({{{.percent = 25, .processes = 3}, kSaturating}, {{.percent = 75}, kSaturating}}),
              ElementsAre(near(25), near(75)));
}

TEST_P(Shares, AJobAloneIsNotWatchedAndOwesNothingForThatLater) {
  const Job& first = cluster.add({.percent = 30}, {.sync_every = 100});
  Job& late = cluster.add({.percent = 70}, {.stopped = true});
  EXPECT_THAT(cluster.run(5s), ElementsAre(Ge(99), 0));
  EXPECT_FALSE(cluster.is_contested());
  late.program.stopped = false;
  cluster.run(500ms);
  EXPECT_THAT(cluster.run(2s), ElementsAre(near(30), near(70)));
  late.program.stopped = true;
  cluster.run(2s);
  EXPECT_THAT(cluster.run(1s), ElementsAre(Ge(99), 0));
  EXPECT_EQ(first.tracked, 0);
}

TEST_P(Shares, TimeThatAJobLeavesIdleIsLent) {
  EXPECT_THAT(settled({{{.percent = 70}, {.kernel = 2ms, .sync_every = 1, .pause = 50ms}}, {{.percent = 30}, {}}}),
              ElementsAre(near(3.5, 0.5), Ge(92)));
}

TEST_P(Shares, JobsWithoutAReservationDivideWhatIsLeft) {
  for (int job = 0; job < 2; ++job) cluster.add({.percent = 0}, {.sync_every = 100});
  EXPECT_THAT(cluster.run(1s), Each(near(50)));
  EXPECT_FALSE(cluster.is_contested());
  cluster.add({.percent = 60}, kSaturating);
  cluster.run(1s);
  EXPECT_THAT(cluster.run(3s), ElementsAre(near(20), near(20), near(60)));
}

TEST_P(Shares, AKernelThatNeverEndsDoesNotKeepOthersWaiting) {
  EXPECT_THAT(settled({{{.percent = 30}, {.kernel = 1h}}, {{.percent = 70}, kSaturating}}), ElementsAre(0, near(50)));
}

TEST_P(Shares, NobodyWaitsForMuchMoreThanTenSeconds) {
  cluster.add({.percent = 1, .strict = true}, {.kernel = 400ms, .sync_every = 1});
  cluster.run(2s);
  EXPECT_THAT(cluster.run(10s), ElementsAre(near(4, 0.5)));
}

TEST(TimeSlicer, SpeaksTheBytesOfTheFirstRelease) {
  TimeSlicer time_slicer;
  time_slicer.add_job({1_run}, {{.uuid = "0", .compute = MilliGpus{500}}, {.uuid = "1", .strict = true}}, false);
  const auto answer = [&](share::Message request) {
    EXPECT_TRUE(time_slicer.on_message({1_run}, ClientId(1), request, SteadyTime(1h)));
    return std::bit_cast<share::Message>(time_slicer.decide(SteadyTime(1h), {}).at(0).order);
  };
  time_slicer.decide(SteadyTime(59min), {});
  EXPECT_THAT(answer({0, 0, 1, 0, 7}), ElementsAre(7, 0, 0, 0, 0, 2, 0, 0)) << "the gate is open";
  EXPECT_THAT(answer({0, 1, 1, 0, 9}), ElementsAre(9, 0, 0, 0, 1, 1, 0, 0)) << "it has a turn";
}

TEST(TimeSlicer, RefusesBytesThatNoLibrarySends) {
  TimeSlicer time_slicer;
  time_slicer.add_job({1_run}, {{.uuid = "0"}}, false);
  const auto takes = [&](share::Message message) {
    return time_slicer.on_message({1_run}, ClientId(1), message, SteadyTime(1h));
  };
  EXPECT_TRUE(takes({0, 0, 1, 1, 1}));
  EXPECT_TRUE(takes({2, 0, 255, 255, 255, 255, 255, 255}));
  EXPECT_FALSE(takes({4})) << "an unknown kind";
  EXPECT_FALSE(takes({2, 1})) << "a share that the job lacks";
  EXPECT_FALSE(takes({0, 0, 2})) << "a flag that is neither true nor false";
}

}  // namespace
}  // namespace inspan::shares::simulation
