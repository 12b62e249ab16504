// Guaranteed cells. A node has two pairs of GPUs, and a rack two nodes.
#include "unit/scheduler/site.h"

namespace inspan::testing {
namespace {

using Cells = Scheduling;
using scheduler::Health;

const std::vector<ProjectPolicy> kOneNodeEach{{"a", {cells(1, 4)}}, {"b", {cells(1, 4)}}};

RunSpec gang(int nodes, int each) {
  return on_nodes(nodes, gpus(each));
}

// This is the worked example of guarantees in docs/architecture.md.
TEST_F(Cells, AGuaranteeSurvivesSmallJobsOpportunisticWorkAndBorrowing) {
  for (const char* name : {"n1", "n2", "n3"}) add_node(name);
  ASSERT_EQ(apply({{"speech", {cells(2, 2)}}, {"vision", {cells(1, 4)}}}), "applied");
  for (int count = 0; count < 4; ++count) {
    const RunId small = submit("speech", gpus(1));
    EXPECT_TRUE(is_guaranteed(small));
    EXPECT_EQ(node(small), "n1");
  }
  const RunId opportunistic = submit("speech", gpus(4));
  EXPECT_FALSE(is_guaranteed(opportunistic));
  EXPECT_EQ(node(opportunistic), "n2");

  const RunId fifth = submit("speech", gpus(1));
  EXPECT_THAT(why(fifth), ::testing::Contains(HasSubstr("the 4 free GPUs are guaranteed to vision")));
  const RunId borrower = submit("speech", preemptible(gpus(1)));
  EXPECT_EQ(node(borrower), "n3");

  const RunId training = submit("vision", gpus(4));
  EXPECT_EQ(known.at(training).phase, Phase::nominated);
  EXPECT_THAT(leaving(), ElementsAre(borrower));
  end(borrower);
  EXPECT_TRUE(runs(training) && is_guaranteed(training));
  EXPECT_EQ(node(training), "n3");
  EXPECT_TRUE(runs(opportunistic) && waits(fifth) && waits(borrower));
}

TEST_F(Cells, SmallJobsStayOnTheirProjectsNodeAndLeaveTheOtherWhole) {
  add_racks(1);
  apply(kOneNodeEach);
  for (int job = 0; job < 4; ++job) EXPECT_EQ(node(submit("a", gpus(1))), "n1");
  EXPECT_THAT(why(submit("a", gpus(1))),
              ElementsAre("guarantee: the cells of a (4 GPUs guaranteed) are in use: needs 1 GPU; cell 1 has 0 free"));
  EXPECT_EQ(node(submit("b", gpus(4))), "n2");
}

TEST_F(Cells, ALimitThatIsKeptForARunOutsideTheCellsIsTheFirstCause) {
  add_racks(2);
  apply({{"a", {cells(1, 2)}, {.project = {.gpus = kWholeGpu * 4}}}});
  ASSERT_TRUE(is_guaranteed(submit("a", gpus(2))));
  ASSERT_TRUE(waits(submit("a", gpus(4))));
  EXPECT_THAT(why(submit("a", gpus(1))), ElementsAre(HasSubstr("what the limits of a leave is kept for #2"),
                                                     HasSubstr("the cells of a (2 GPUs guaranteed) are in use")));
}

TEST_F(Cells, SmallCellsShareARackSoThatTheOtherStaysWhole) {
  add_racks(2);
  ASSERT_EQ(apply({{"a", {cells(2, 2)}}, {"b", {cells(1, 4)}}, {"c", {rack_cell(2, 4)}}}), "applied");
  const std::vector<RunId> all{submit("a", gpus(2)), submit("b", gpus(1)), submit("a", gpus(2)),
                               submit("c", gang(2, 4))};
  EXPECT_THAT((std::vector{node(all[0]), node(all[1]), node(all[2])}), ElementsAre("n1", "n2", "n1"));
  EXPECT_THAT(nodes(all[3]), ElementsAre("n3", "n4"));
  for (const RunId run : all) end(run);
  EXPECT_EQ(scheduler.node_index().node_classes()[scheduler::NodeClassId(0)].supply.racks,
            (scheduler::Racks{{"r1", 2}, {"r2", 2}}));
}

TEST_F(Cells, AShapeThatTheCellsCannotHoldIsOpportunisticWorkOrElseIsRefused) {
  add_racks(1);
  apply({{"a", {cells(2, 2)}}});
  for (const RunSpec& spec : {gpus(4), gang(2, 2)}) {
    const RunId run = submit("a", spec);
    EXPECT_TRUE(runs(run) && !is_guaranteed(run));
    end(run);
  }
  apply({{"b", {cells(1, 4)}}});
  EXPECT_THAT(refusal("a", gpus(4)), HasSubstr("it does not fit the cells of a (needs 4 GPUs; cell 1 has 2), and the "
                                               "hardware that would hold it is guaranteed to a and b"));
  EXPECT_THAT(refusal("a", gang(2, 2)), HasSubstr("a run on several nodes needs cells that are whole nodes"));
}

TEST_F(Cells, AWaitingGangIsNotOvertakenAndEachOfItsJobsGivesItsNodeBack) {
  add_racks(1);
  apply({{"a", {rack_cell(2, 4)}}});
  const RunId small = submit("a", gpus(1));
  const RunId both = submit("a", gang(2, 4));
  const RunId later = submit("a", gpus(4));
  EXPECT_TRUE(waits(later));
  end(small);
  EXPECT_TRUE(runs(both));
  scheduler.release(both, 0, now);
  settle();
  EXPECT_TRUE(runs(later));
}

TEST_F(Cells, LosingOneGpuEvictsAWholeGangButFreeHardwareIsUsedFirst) {
  add_racks(1);
  apply(kOneNodeEach);
  const RunId borrower = submit("a", preemptible(gang(2, 4)));
  const RunId owner = submit("b", gpus(1));
  EXPECT_THAT(leaving(), ElementsAre(borrower));
  EXPECT_EQ(known.at(borrower).evicted_for, owner);
  end(borrower);
  EXPECT_TRUE(runs(owner));
  end(borrower);
  end(owner);

  submit("c", preemptible(gpus(4)));
  EXPECT_TRUE(runs(submit("b", gpus(1))));
  EXPECT_THAT(leaving(), IsEmpty());
}

TEST_F(Cells, PriorityEvictsOnlyItsOwnProjectsRunsAndOnlyThoseThatAgreed) {
  add_racks(1);
  apply(kOneNodeEach);
  const RunId non_preemptible = submit("a", at_priority(10, gpus(4)));
  const RunId urgent = submit("a", at_priority(11, gpus(1)));
  EXPECT_TRUE(waits(urgent));
  end(urgent);
  end(non_preemptible);

  const RunId willing = submit("a", preemptible(at_priority(10, gpus(4))));
  EXPECT_TRUE(is_guaranteed(willing));
  apply({{"b", {cells(1, 4)}, {.max_priority = 100}}});
  EXPECT_TRUE(waits(submit("b", preemptible(at_priority(100, gang(2, 4))))));
  EXPECT_TRUE(waits(submit("a", at_priority(10, gpus(1)))));
  EXPECT_THAT(leaving(), IsEmpty());
  submit("a", at_priority(11, gpus(1)));
  EXPECT_THAT(leaving(), ElementsAre(willing));
}

TEST_F(Cells, ARunKeepsItsPlaceWhileItsVictimLeaves) {
  add_node("n1");
  apply({{"a", {cells(1, 4)}}});
  const RunId victim = submit("a", preemptible(at_priority(1, gpus(2))));
  const RunId first = submit("a", preemptible(at_priority(5, gpus(4))));
  const RunId small = submit("a", at_priority(5, gpus(1)));
  EXPECT_THAT(why(first), ElementsAre("eviction: starts on n1 once #1 has left"));
  EXPECT_TRUE(waits(small));
  const RunId highest = submit("a", at_priority(9, gpus(4)));
  EXPECT_TRUE(waits(first));
  end(highest);
  end(victim);
  EXPECT_TRUE(runs(first));
  EXPECT_EQ(known.at(first).evictions, 0);
}

// There is no demotion in place of an eviction: a victim goes back in the queue, and borrows from there.
TEST_F(Cells, AVictimBorrowsIdleHardwareUntilItsOwnerWantsIt) {
  add_racks(1);
  apply(kOneNodeEach);
  const RunId victim = submit("a", preemptible(gpus(4)));
  submit("a", at_priority(5, gpus(4)));
  end(victim);
  EXPECT_TRUE(runs(victim) && !is_guaranteed(victim));
  submit("b", gpus(4));
  EXPECT_THAT(leaving(), ElementsAre(victim));
}

// A cell is never tied to a machine. One that a project must have is a kind of its own, here by its GPUs.
TEST_F(Cells, AGuaranteeNamesItsGpusAndOthersCanOnlyBorrowThem) {
  add_racks(1);
  add_node("t4", with_gpus(machine(8, gigabytes(64)), 2, "T4", gigabytes(16)));
  ASSERT_EQ(apply({{"a", {cells(1, 4), cells(1, 2, "T4")}}, {"b", {cells(1, 4)}}}), "applied");
  RunSpec on_t4 = gpus(2);
  on_t4.resources.gpu->names = {"T4"};
  EXPECT_THAT(refusal("b", on_t4), HasSubstr("is guaranteed to a; with `preemptible: true` it may borrow"));
  const RunId borrower = submit("b", preemptible(on_t4));
  EXPECT_EQ(node(borrower), "t4");
  const RunId owner = submit("a", on_t4);
  EXPECT_THAT(leaving(), ElementsAre(borrower));
  end(borrower);
  end(owner);
  end(borrower);

  EXPECT_NE(refusal("a", gang(3, 2)), "accepted");
  for (int job = 0; job < 3; ++job) EXPECT_TRUE(is_guaranteed(submit("a", gpus(2))));
}

TEST_F(Cells, TheNewestCellBearsTheLossOfANodeAndThatIsShownAtOnce) {
  add_racks(1);
  apply(kOneNodeEach);
  set_health("n2", Health::unschedulable);
  EXPECT_THAT(shortfall("a"), IsEmpty());
  EXPECT_THAT(shortfall("b"), ElementsAre("4 GPUs: no node in service is left for A100:4"));
  const RunId bs = submit("b", at_priority(100, gpus(1)));
  EXPECT_TRUE(runs(submit("a", gpus(1))));
  EXPECT_THAT(why(bs), ElementsAre(HasSubstr("the guarantee of b is short by 4 GPUs")));
  set_health("n2", Health::ready);
  EXPECT_TRUE(runs(bs));
  EXPECT_THAT(shortfall("b"), IsEmpty());
}

TEST_F(Cells, ASpareNodeMakesUpForALostOne) {
  add_racks(2);
  apply({{"a", {cells(2, 4)}}, {"b", {cells(1, 4)}}});
  submit("a", gpus(4));
  set_health("n2", Health::unschedulable);
  EXPECT_TRUE(is_guaranteed(submit("a", gpus(4))));
  EXPECT_TRUE(is_guaranteed(submit("b", gpus(4))));
}

TEST_F(Cells, ALostNodeDoesNotBreakAnOlderRackCell) {
  add_racks(2);
  apply({{"b", {rack_cell(2, 4)}}, {"a", {cells(2, 4)}}});
  submit("a", gpus(4));
  set_health("n2", Health::unschedulable);
  EXPECT_TRUE(waits(submit("a", gpus(4))));
  EXPECT_THAT(shortfall("a"), ElementsAre("4 GPUs: no node in service is left for A100:4"));
  EXPECT_THAT(nodes(submit("b", gang(2, 4))), ElementsAre("n3", "n4"));
}

TEST_F(Cells, AreMadeOfWholeBlocks) {
  Hardware hardware = usual_node();
  hardware.blocks = 2;
  add_node("n1", hardware);
  EXPECT_THAT(apply({{"a", {cells(1, 1)}}}),
              HasSubstr("a cell is made of whole `blocks`, and a block there has 2 GPUs"));
  ASSERT_EQ(apply({{"a", {cells(1, 2)}}}), "applied");
  const RunId run = submit("a", gpus(1));
  EXPECT_TRUE(is_guaranteed(run));
  EXPECT_THAT(indices(run), ElementsAre(0, 1));
}

TEST_F(Cells, AShrunkGuaranteeKillsNothingAndTheNewOwnerWaitsForTheRoom) {
  add_racks(1);
  apply({{"a", {cells(2, 4)}}});
  const RunId kept = submit("a", gpus(4));
  const RunId demoted = submit("a", gpus(2));
  ASSERT_EQ(apply(kOneNodeEach), "applied");
  EXPECT_TRUE(is_guaranteed(kept));
  EXPECT_TRUE(runs(demoted) && !is_guaranteed(demoted));
  EXPECT_THAT(shortfall("b"), ElementsAre("4 GPUs: runs that cannot be evicted have yet to end on n2"));

  const RunId half = submit("b", gpus(2));
  EXPECT_TRUE(runs(half));
  end(half);
  const RunId whole = submit("b", gpus(4));
  EXPECT_TRUE(waits(whole));
  EXPECT_THAT(leaving(), IsEmpty());
  end(demoted);
  EXPECT_TRUE(is_guaranteed(whole));
  EXPECT_THAT(shortfall("b"), IsEmpty());
}

TEST_F(Cells, ANewGuaranteeOnABusyClusterDrainsOneNodeAndNoMore) {
  add_racks(1);
  std::vector<RunId> opportunistic(8);
  for (RunId& run : opportunistic) run = submit("c", gpus(1));
  apply({{"a", {cells(1, 4)}}});
  end(opportunistic[0]);
  end(opportunistic[7]);
  EXPECT_TRUE(runs(submit("c", gpus(1))));
  EXPECT_TRUE(waits(submit("c", gpus(1))));
}

TEST_F(Cells, NewCellsAreBoundAroundTheirProjectsRunningJobs) {
  add_racks(1);
  const std::vector<RunId> running{submit("a", gpus(2)), submit("a", gpus(2))};
  for (const std::vector<ProjectPolicy>& policies : {kOneNodeEach, {{"a", {cells(2, 2)}}}}) {
    ASSERT_EQ(apply(policies), "applied");
    EXPECT_TRUE(is_guaranteed(running[0]) && is_guaranteed(running[1]));
    EXPECT_THAT(shortfall("b"), IsEmpty());
    EXPECT_TRUE(waits(submit("a", gpus(1))));
    end(last_run);
    EXPECT_TRUE(runs(submit("b", gpus(4))));
    end(last_run);
  }
}

TEST_F(Cells, ButNotWhereThatWouldSplitANodeThatAnotherIsOwed) {
  add_racks(1);
  RunSpec apart = gpus(2);
  apart.spread = true;
  const std::vector<RunId> running{submit("a", apart), submit("a", apart)};
  ASSERT_EQ(apply({{"a", {cells(2, 2)}}, {"b", {cells(1, 4)}}}), "applied");
  EXPECT_TRUE(is_guaranteed(running[0]) && !is_guaranteed(running[1]));
  const RunId whole = submit("b", gpus(4));
  end(running[1]);
  EXPECT_TRUE(runs(whole));
}

TEST_F(Cells, WhatTheHardwareCannotHonourIsRefusedWithWhatIsShort) {
  add_racks(1);
  const std::string start = "the hardware cannot honour the guarantees: ";
  ASSERT_EQ(apply({{"a", {rack_cell(2, 4)}}}), "applied");
  EXPECT_EQ(apply({{"b", {cells(1, 1)}}}),
            start + "b is short of 1 cell of A100:1: 2 nodes can hold such cells, with 8 GPUs, of which 8 go to a");
  EXPECT_THAT(apply({{"b", {cells(1, 3)}}}), HasSubstr("cells on the nodes with such GPUs have 1, 2 or 4 of them"));
  EXPECT_THAT(apply({{"b", {cells(1, 4, "H100")}}}), HasSubstr("the cluster has A100:80GB:8"));
  EXPECT_THAT(apply({{"a", {rack_cell(3, 4)}}}), HasSubstr("no rack has more than 2 such nodes"));
  EXPECT_THAT(apply({{"a", {{cells(1, 4).gpu, 1, 1, Locality::link}}}}),
              HasSubstr("no node has so many of them linked"));
  EXPECT_TRUE(is_guaranteed(submit("a", gang(2, 4))));
}

TEST_F(Cells, AnIdleCellChangesItsKindToMakeRoomForAPickierOne) {
  add_node("a100");
  add_node("h100", with_gpus(machine(32, gigabytes(256)), 4, "H100", gigabytes(94)));
  ASSERT_EQ(apply({{"a", {{{.count = {4, 4}}}}}}), "applied");
  ASSERT_EQ(apply({{"b", {cells(1, 4)}}}), "applied");
  EXPECT_EQ(node(submit("a", gpus(4))), "h100");
}

TEST_F(Cells, ARunThatIsConfinedToAFleetUsesOnlyTheCellsThatAreThere) {
  add_node("n1");
  scheduler.set_node("n2", usual_node(), "attic", now);
  set_health("n2", Health::ready);
  apply(kOneNodeEach);
  RunSpec in_attic = gpus(1);
  in_attic.fleets = {"attic"};
  RunSpec in_lab = gpus(1);
  in_lab.fleets = {"lab"};
  EXPECT_EQ(node(submit("a", in_attic)), "n2");
  EXPECT_THAT(refusal("a", in_lab), HasSubstr("guaranteed to b"));
}

TEST_F(Cells, NobodyIsEvictedToKeepARackWholeThatNobodyIsOwed) {
  add_racks(2);
  apply(kOneNodeEach);
  submit("a", gpus(4));
  submit("a", preemptible(gpus(4)));
  EXPECT_TRUE(is_guaranteed(submit("b", gpus(4))));
  EXPECT_THAT(leaving(), IsEmpty());
}

TEST_F(Cells, AJobTakesGpusOfTwoPairsUnlessItInsistsOnOne) {
  add_node("n1");
  apply({{"a", {cells(1, 4)}}});
  std::vector<RunId> on(4);
  for (int job = 0; job < 4; ++job) {
    const RunId run = submit("a", gpus(1));
    on.at(indices(run).front()) = run;
  }
  end(on[1]);
  end(on[3]);
  const RunId linked = submit("a", within(Locality::link, gpus(2)));
  EXPECT_THAT(why(linked), ElementsAre(HasSubstr("needs 2 linked GPUs; cell 1 has at most 1 linked free")));
  end(linked);
  EXPECT_THAT(indices(submit("a", gpus(2))), ElementsAre(1, 3));
}

TEST_F(Cells, AllVictimsComeFromOneRackAndNoneWhileEqualHardwareIsFree) {
  add_racks(2);
  apply({{"a", {rack_cell(2, 4)}}});
  for (int job = 0; job < 16; ++job) submit("b", preemptible(gpus(1)));
  const RunId owner = submit("a", gang(2, 4));
  std::set<std::string> cleared;
  for (const RunId victim : leaving()) cleared.insert(node(victim));
  EXPECT_EQ(leaving().size(), 8);
  EXPECT_THAT(cleared, ::testing::AnyOf(ElementsAre("n1", "n2"), ElementsAre("n3", "n4")));
  for (const RunId victim : leaving()) {
    end(victim);
    end(victim);
  }
  end(owner);
  EXPECT_TRUE(runs(submit("a", gang(2, 4))));
  EXPECT_THAT(leaving(), IsEmpty());
}

TEST_F(Cells, InsideABoundCellAFreeGpuIsTakenBeforeABorrowedOne) {
  add_node("n1", machine(32, gigabytes(256), 4));
  apply({{"a", {cells(1, 4)}}});
  submit("a", gpus(1));
  submit("b", preemptible(gpus(2)));
  EXPECT_TRUE(runs(submit("a", gpus(1))));
  EXPECT_THAT(leaving(), IsEmpty());
}

TEST_F(Cells, OpportunisticWorkLeavesACellItsGpusAndItsCores) {
  add_node("n1");
  apply({{"a", {cells(1, 2)}}});
  EXPECT_THAT(refusal("b", cores(17)), HasSubstr("guaranteed to a"));
  const RunId first = submit("b", cores(16));
  const RunId second = submit("b", cores(1));
  EXPECT_THAT(why(second),
              ElementsAre("guarantee: the free room is guaranteed to a, and only a preemptible run may borrow that"));
  end(second);
  end(first);
  const std::vector<int> opportunistic{indices(submit("b", gpus(1))).front(), indices(submit("b", share(100))).front()};
  EXPECT_EQ(opportunistic[0] / 2, opportunistic[1] / 2);
  EXPECT_THAT(why(submit("b", gpus(1))), ElementsAre(HasSubstr("the 2 free GPUs are guaranteed to a")));
  RunSpec all_of_it = within(Locality::link, gpus(2));
  all_of_it.resources.cpu = cores(16).resources.cpu;
  EXPECT_TRUE(is_guaranteed(submit("a", all_of_it)));
}

TEST_F(Cells, AJobWithoutAGpuLeavesTheCellsAloneWhereThereAreNodesForIt) {
  add_node("n1");
  apply({{"a", {cells(1, 4)}}});
  EXPECT_TRUE(is_guaranteed(submit("a", cores(2))));
  add_node("plain", machine(8, gigabytes(64)));
  EXPECT_EQ(node(submit("a", cores(2))), "plain");
}

TEST_F(Cells, ThreeProjectsWithFixedDemandSettle) {
  add_racks(2);
  apply({{"a", {cells(2, 4)}}, {"b", {cells(2, 2)}}, {"c", {cells(1, 4)}, {.max_priority = 5}}});
  for (const auto& [project, size] : {std::pair("a", 4), {"b", 1}, {"c", 2}}) {
    for (int job = 0; job < 12 / size; ++job) submit(project, preemptible(at_priority(job, gpus(size))));
  }
  int last_change = 0;
  int pass = 0;
  on_decision = [&](const Decision& /*unused*/) { last_change = pass; };
  for (; pass < 1000; ++pass, now += 1min) {
    for (const RunId victim : leaving()) {
      EXPECT_TRUE(known.contains(known.at(victim).evicted_for));
      end(victim);
    }
    ASSERT_TRUE(scheduler.set_projects(std::vector{*scheduler.policy_of("a")}, now));
    settle();
  }
  EXPECT_LT(last_change, 10);
  EXPECT_EQ(scheduler.projects().project(*scheduler.projects().find_project("a")).held.gpus, kWholeGpu * 8);
}

}  // namespace
}  // namespace inspan::testing
