// The order of the queue, backfill reservations, limits, and what is said of a run that waits.
#include "core/scheduler/explain/forecast.h"
#include "unit/ids.h"
#include "unit/scheduler/site.h"

namespace inspan::testing {
namespace {

class Queue : public Scheduling {
 protected:
  std::size_t position(RunId run) const { return scheduler::position_of(scheduler, run, now)->place; }
  std::vector<std::string> changes(RunId run) const { return scheduler::changes_that_start(scheduler, run, now); }

  std::optional<Duration> estimate(RunId run) const {
    const std::optional<Time> start = scheduler::estimate_start(scheduler, run, now, 30s);
    return start ? std::optional(*start - now) : std::nullopt;
  }

  RunId oldest_running() const {
    return std::ranges::find_if(known, [](const auto& entry) { return entry.second.phase == Phase::running; })->first;
  }
};

TEST_F(Queue, AfterOneUsersFiftyJobsAnotherUserIsNext) {
  for (const int size : {4, 1}) {
    Site site;
    site.add_node("n1");
    for (int job = 0; job < 50; ++job) site.submit("main/ann", gpus(4));
    site.now += 1s;
    const RunId bobs = site.submit("main/bob", gpus(size));
    EXPECT_EQ(scheduler::position_of(site.scheduler, bobs, site.now)->place, 1);
    site.end(1_run);
    EXPECT_TRUE(site.runs(bobs)) << size;
  }
}

TEST_F(Queue, ProjectsTakeTurnsWhateverTheirNumberOfUsers) {
  add_node("n1");
  submit("other", gpus(4));
  for (const char* who : {"big/u1", "big/u2", "big/u3", "small/v", "small/v", "small/v"}) submit(who, gpus(4));
  EXPECT_THAT(scheduler::first_waiting(scheduler, 10, now), ElementsAre(2_run, 5_run, 3_run, 6_run, 4_run, 7_run));
  std::vector<std::string> served;
  for (int turn = 0; turn < 4; ++turn) {
    now += 1h;
    end(oldest_running());
    served.push_back(known.at(oldest_running()).request.project);
  }
  EXPECT_THAT(served, ElementsAre("big", "small", "big", "small"));
}

TEST_F(Queue, OldUseIsForgotten) {
  add_node("n1");
  for (const auto& [who, pause] : {std::pair("main/ann", 30 * 24h), {"main/bob", 0h}}) {
    const RunId run = submit(who, gpus(4));
    now += pause > 0h ? 100h : 1h;
    end(run);
    now += pause;
  }
  submit("main/cat", gpus(4));
  const RunId bobs = submit("main/bob", gpus(4));
  EXPECT_EQ(position(submit("main/ann", gpus(4))), 1);
  EXPECT_EQ(position(bobs), 2);
}

TEST_F(Queue, APriorityCountsAgainstOthersOnlyAsFarAsTheProjectAllows) {
  add_node("n1");
  submit("main/ann", preemptible(gpus(4)));
  const RunId bobs = submit("main/bob", gpus(4));
  const RunId cats_first = submit("main/cat", gpus(4));
  const RunId typed = submit("main/cat", at_priority(100, gpus(4)));
  EXPECT_THAT(scheduler::first_waiting(scheduler, 10, now), ElementsAre(bobs, typed, cats_first));
  EXPECT_THAT(leaving(), IsEmpty());
  apply({{"main", {}, {.max_priority = 1}}});
  EXPECT_THAT(leaving(), ElementsAre(1_run));
  EXPECT_EQ(known.at(1_run).evicted_for, typed);
}

TEST_F(Queue, VictimsAreChosenOnlyIfTheNewcomerThenFitsAndNoMoreThanItNeeds) {
  add_node("n1");
  submit("main", gpus(1));
  const RunId lowest = submit("main", preemptible(gpus(1)));
  submit("main", preemptible(at_priority(2, gpus(1))));
  const RunId too_big = submit("main", at_priority(9, gpus(4)));
  EXPECT_THAT(leaving(), IsEmpty());
  end(too_big);
  submit("main", at_priority(9, gpus(2)));
  EXPECT_THAT(leaving(), ElementsAre(lowest));
}

TEST_F(Queue, ABigJobIsNotStarvedByAStreamOfSmallOnesFromEverNewUsers) {
  add_node("n1", machine(64, gigabytes(512), 8));
  const RunId earlier = submit("main/heavy", gpus(8));
  now += 100h;
  end(earlier);
  for (int job = 0; job < 8; ++job) submit("main/first", gpus(1));
  const RunId big = submit("main/heavy", gpus(8));
  for (int turn = 0; turn < 8; ++turn, now += 1min) {
    EXPECT_TRUE(waits(submit(fmt::format("main/user{}", turn), gpus(1))));
    end(oldest_running());
  }
  EXPECT_TRUE(runs(big));
}

TEST_F(Queue, OnlyJobsThatCannotDelayTheFirstGoAhead) {
  add_node("n1");
  submit("main", lasting(40min, gpus(2)));
  const RunId big = submit("main", gpus(4));
  const RunId slow = submit("main", lasting(1h, gpus(1)));
  EXPECT_THAT(
      why(slow),
      ElementsAre(
          "queue: n1 is held for #2, which needs 4 GPUs and waits for 1 run; a run that ends within 40m may go ahead"));
  EXPECT_THAT(changes(slow), ElementsAre("max_duration: 39m"));
  EXPECT_TRUE(waits(submit("main", gpus(1))));
  EXPECT_TRUE(runs(submit("main", lasting(39min, gpus(1)))));
  EXPECT_TRUE(runs(submit("main", cores(1)))) << "it fits beside the big one";
  EXPECT_EQ(estimate(big), 40min);
}

TEST_F(Queue, AHoldTakesTheNodeThatIsFreeSoonestAndLeavesTheOthers) {
  add_racks(1);
  const RunId slow = submit("main", lasting(10h, gpus(3)));
  submit("main", lasting(1h, gpus(3)));
  submit("main", gpus(4));
  EXPECT_EQ(node(submit("main", gpus(1))), node(slow));
  EXPECT_TRUE(waits(submit("main", gpus(1))));
}

TEST_F(Queue, AHoldLeavesANodeWhoseJobNeverEnds) {
  add_racks(1);
  const RunId endless = submit("main", gpus(3));
  const RunId brief = submit("main", gpus(2));
  submit("main", gpus(2));
  const RunId big = submit("main", gpus(4));
  end(brief);
  for (int hour = 0; hour < 20 && waits(big); ++hour, now += 1h) {
    submit("main", gpus(1));
    const auto oldest =
        std::ranges::find_if(known, [&](const auto& entry) { return entry.first != endless && runs(entry.first); });
    if (oldest != known.end()) end(oldest->first);
  }
  EXPECT_TRUE(runs(big));
}

TEST_F(Queue, EachKindOfNodeHasItsOwnFirstInLine) {
  add_node("a100");
  add_node("t4", with_gpus(machine(32, gigabytes(256)), 4, "T4", gigabytes(16)));
  const auto of = [](const char* name, int count) { return RunSpec{.resources = {.gpu = cells(1, count, name).gpu}}; };
  for (const char* name : {"A100", "T4"}) {
    submit("main", of(name, 1));
    submit("main", of(name, 4));
  }
  EXPECT_TRUE(waits(submit("main", gpus(1))));
}

TEST_F(Queue, AGangWithAReservationIsNotLeftWithNodesThatAreOwedToAGuarantee) {
  add_racks(2);
  apply({{"a", {cells(1, 4)}}});
  const RunId first = submit("main", gpus(4));
  submit("main", gpus(4));
  const RunId gang = submit("main", on_nodes(2, gpus(4)));
  EXPECT_TRUE(waits(submit("main", gpus(1))));
  end(first);
  EXPECT_TRUE(runs(gang));
}

TEST_F(Queue, WhyGivesTheLimitAndTheScatteredGpusBoth) {
  for (const char* name : {"n1", "n2"}) add_node(name, machine(64, gigabytes(512), 6));
  apply({{"vision", {}, {.project = {.gpus = kWholeGpu * 8}}}});
  submit("vision", gpus(4));
  submit("vision", gpus(4));
  EXPECT_THAT(why(submit("vision", gpus(4))),
              ElementsAre("limit: project vision has 8 of its limit of 8 GPUs, and this needs 4 more",
                          "capacity: needs 4 GPUs; n1 has 2 free, the most on one node; 4 are free on 2 nodes"));
  EXPECT_EQ(refusal("vision", on_nodes(2, gpus(5))), "project vision is limited to 8 GPUs, and it needs 10");
}

TEST_F(Queue, TheEstimateFollowsTheTimeLimitsAndIsUnknownWithout) {
  add_node("n1");
  const RunId a = submit("main", lasting(1h, gpus(4)));
  now += 20min;
  const RunId b = submit("main", lasting(1h, gpus(4)));
  const RunId c = submit("main", gpus(4));
  EXPECT_EQ(position(c), 2);
  EXPECT_EQ(estimate(c), 100min);
  end(b);
  end(a);
  EXPECT_EQ(estimate(submit("main", gpus(4))), std::nullopt);
}

TEST_F(Queue, TheSmallestChangesAreThoseThatReallyStartIt) {
  add_racks(1);
  apply({{"a", {cells(1, 4)}}});
  submit("main/bob", gpus(2));
  const RunId run = submit("main", gpus(4));
  EXPECT_THAT(changes(run), ElementsAre("2 GPUs instead of 4", "preemptible: true"));
  const auto holders = scheduler::holders_against(scheduler, run);
  ASSERT_EQ(holders.size(), 1);
  EXPECT_EQ(scheduler.projects().owner(holders[0].owner).user, "bob");
  EXPECT_EQ(holders[0].load.gpus, kWholeGpu * 2);
}

TEST_F(Queue, APreviewIsWhatThenHappens) {
  add_racks(1);
  apply({{"a", {cells(2, 4)}}});
  for (int job = 0; job < 7; ++job) submit("b", preemptible(gpus(1)));
  scheduler::Scheduler sandbox = scheduler;
  const scheduler::Preview preview = scheduler::preview(sandbox, request_for("a", gpus(2)), now);
  const RunId run = submit("a", gpus(2));
  EXPECT_EQ(preview.placements, known.at(run).placements);
  EXPECT_EQ(preview.victims, leaving());
  EXPECT_EQ(leaving().size(), 1);
}

TEST_F(Queue, LimitsHoldForEachUserAndAreLiftedLive) {
  add_node("n1");
  apply({{"main", {}, {.per_user = {.gpus = kWholeGpu}, .users = {{"bob", {.gpus = kWholeGpu * 2}}}}}});
  const RunId first = submit("main/ann", share(600));
  const RunId second = submit("main/ann", share(600));
  EXPECT_THAT(why(second), ElementsAre("limit: user ann has 0.6 of its limit of 1 GPU, and this needs 0.6 more"));
  EXPECT_TRUE(runs(submit("main/bob", gpus(2))));
  end(first);
  EXPECT_TRUE(runs(second));
  const RunId third = submit("main/ann", gpus(1));
  apply({{"main"}});
  EXPECT_TRUE(runs(third));
}

TEST_F(Queue, ABigJobIsNotStarvedUnderALimitEither) {
  add_racks(2);
  apply({{"main", {}, {.project = {.gpus = kWholeGpu * 4}}}});
  const RunId small = submit("main", lasting(1h, gpus(1)));
  const RunId big = submit("main", gpus(4));
  EXPECT_THAT(why(submit("main", gpus(1))), ElementsAre(HasSubstr("what the limits of main leave is kept for #2")));
  const RunId brief = submit("main", lasting(10min, gpus(1)));
  EXPECT_TRUE(runs(brief));
  end(brief);
  end(small);
  EXPECT_TRUE(runs(big));
}

TEST_F(Queue, DefaultsAndRangesShrinkToALimit) {
  add_racks(1);
  apply({{"main", {}, {.project = {.gpus = kWholeGpu * 4, .cpus = kCore * 6}}}});
  const RunId gang = submit("main", on_nodes(2, gpus(1, 4)));
  EXPECT_EQ(indices(gang).size(), 2);
  EXPECT_EQ(known.at(gang).placements.front().grant.cpus, kCore * 3);
}

}  // namespace
}  // namespace inspan::testing
