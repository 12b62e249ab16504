// Shares, topology and packing.
#include "simulation/random.h"
#include "unit/ids.h"
#include "unit/scheduler/site.h"

namespace inspan::testing {
namespace {

using Shares = Scheduling;
using Topology = Scheduling;

RunSpec share_with(Bytes memory, std::optional<MilliGpus> compute = {}) {
  return {.resources = {.gpu = GpuRequest{.count = {1, 1}, .share = Share{memory, compute}}}};
}

TEST_F(Shares, FourQuartersFillOneGpuOfAnOddSize) {
  add_node("n1", with_gpus(machine(8, gigabytes(64)), 2, "L40", kMegabyte * 46068 + Bytes{3}));
  for (int job = 0; job < 4; ++job) EXPECT_THAT(indices(submit("main", share(250))), ElementsAre(0));
  const DeviceGrant device = known.at(1_run).placements.front().grant.devices.front();
  EXPECT_EQ(std::tuple(device.memory, device.compute), std::tuple(kMegabyte * 11517, MilliGpus{250}));
  EXPECT_THAT(indices(submit("main", gpus(1))), ElementsAre(1));
  EXPECT_THAT(why(submit("main", share(10))), ElementsAre("capacity: needs 461MB on one GPU; n1 has at most 3B free"));
}

TEST_F(Topology, AJobWithoutGpusGoesToANodeWithoutAnyWhileOneHasRoom) {
  add_node("full", machine(8, gigabytes(64), 1));
  add_node("plain", machine(64, gigabytes(256)));
  RunSpec lean = gpus(1);
  lean.resources.cpu = CpuRequest{.count = {Millicores{1000}, Millicores{1000}}};
  lean.resources.memory = Range<Bytes>{gigabytes(1), gigabytes(1)};
  EXPECT_TRUE(runs(submit("main", lean)));
  lean.resources.gpu.reset();
  for (int job = 0; job < 64; ++job) EXPECT_EQ(known.at(submit("main", lean)).placements.front().node, "plain");
  EXPECT_EQ(known.at(submit("main", lean)).placements.front().node, "full");
}

TEST_F(Shares, AShareByMemoryAloneReservesNoCompute) {
  add_node("n1", machine(8, gigabytes(64), 1));
  const RunId memory_only = submit("main", share_with(gigabytes(20)));
  EXPECT_EQ(known.at(memory_only).placements.front().grant.devices.front().compute, MilliGpus{});
  EXPECT_EQ(known.at(memory_only).placements.front().grant.gpus(), MilliGpus{250});
  EXPECT_TRUE(runs(submit("main", share_with(gigabytes(20), kWholeGpu))));
  EXPECT_TRUE(runs(submit("main", share_with(gigabytes(39)))));
  EXPECT_THAT(why(submit("main", share_with(gigabytes(1), MilliGpus{300}))),
              ElementsAre("capacity: needs 30% of one GPU's time; n1 has at most 0% free"));
  EXPECT_EQ(refusal("main", share_with(gigabytes(81))), "needs 81GB on one GPU; n1 has at most 80GB");
}

TEST_F(Shares, BlocksRoundAShareUpToItsGpu) {
  Hardware hardware = machine(36, gigabytes(128), 2);
  hardware.blocks = 2;
  add_node("n1", hardware);
  const Grant grant = known.at(submit("main", share(250))).placements.front().grant;
  EXPECT_EQ(grant.gpus(), kWholeGpu);
  EXPECT_THAT(grant.reasons,
              ElementsAre("blocks: rounded up to 1 of the node's 2 blocks, which is 18 cores, 64GB and 1 GPU"));
}

TEST_F(Shares, ARemainderIsKeptForTheSharesThatHaveBeenArriving) {
  add_node("n1", machine(64, gigabytes(512), 8));
  for (int job = 0; job < 30; ++job) end(submit("main", share(400)));
  const std::vector<int> tight = indices(submit("main", share(600)));
  const std::vector<int> loose = indices(submit("main", share(500)));
  ASSERT_NE(tight, loose);
  EXPECT_EQ(indices(submit("main", share(100))), loose) << "the tightest fit would leave 0.3, which nobody asks for";
}

TEST_F(Shares, AJobThatTakesAnyModelLeavesTheOneThatOthersInsistOn) {
  add_node("a100");
  add_node("t4", with_gpus(machine(32, gigabytes(256)), 4, "T4", gigabytes(16)));
  for (const char* wanted : {"A100", "T4"}) {
    for (int job = 0; job < (wanted[0] == 'A' ? 4 : 60); ++job)
      end(submit("main", {.resources = {.gpu = cells(1, 1, wanted).gpu}}));
    const RunId any = submit("main", gpus(1));
    EXPECT_EQ(node(any), wanted[0] == 'A' ? "t4" : "a100");
    end(any);
  }
}

TEST_F(Topology, AJobGetsTheBestConnectedGpusAndSmallOnesBreakTheLeast) {
  add_node("n1", with_links(machine(64, gigabytes(512), 8), 2, 4));
  EXPECT_THAT(indices(submit("main", gpus(1))), ElementsAre(0));
  EXPECT_THAT(indices(submit("main", gpus(2))), ElementsAre(2, 3));
  EXPECT_THAT(indices(submit("main", gpus(1))), ElementsAre(1));
  end(1_run);
  EXPECT_THAT(indices(submit("main", gpus(4))), ElementsAre(4, 5, 6, 7));
}

TEST_F(Topology, LinksNeedNotFollowTheIndices) {
  Hardware hardware = machine(64, gigabytes(512), 4);
  for (Gpu& gpu : hardware.gpus) gpu.links = {{(gpu.index + 2) % 4, LinkKind::nvlink, 4}};
  add_node("n1", hardware);
  apply({{"a", {cells(1, 2)}}});
  EXPECT_THAT(indices(submit("a", gpus(2))), ElementsAre(0, 2));
  EXPECT_THAT(indices(submit("main", gpus(2))), ElementsAre(1, 3));
  EXPECT_EQ(refusal("main", within(Locality::link, gpus(3))), "needs 3 linked GPUs; n1 has at most 2 linked");
}

TEST_F(Topology, ALinkedPairOnAnEmptierNodeBeatsTwoStragglers) {
  add_racks(1);
  for (int job = 0; job < 4; ++job) submit("main", gpus(1));
  end(1_run);
  end(3_run);
  EXPECT_EQ(node(submit("main", gpus(2))), "n2");
}

TEST_F(Topology, AGangTakesTheFewestRacksAndTheSmallestThatHoldsIt) {
  for (const char* name : {"a1", "b1", "b2", "c1", "c2", "c3", "c4"}) add_node(name, in_rack({name[0]}, usual_node()));
  const RunId six = submit("main", on_nodes(6, gpus(4)));
  EXPECT_THAT(nodes(six), ElementsAre("b1", "b2", "c1", "c2", "c3", "c4"));
  end(six);
  EXPECT_THAT(nodes(submit("main", on_nodes(2, gpus(4)))), ElementsAre("b1", "b2"));
  EXPECT_EQ(refusal("main", within(Locality::rack, on_nodes(5, gpus(4)))),
            "needs 5 nodes in one rack; the most that one has is 4");
  submit("main", on_nodes(3, gpus(4)));
  EXPECT_THAT(why(submit("main", within(Locality::rack, on_nodes(2, gpus(4))))),
              ElementsAre("capacity: needs 2 nodes in one rack; at most 1 free in one, and 2 in all"));
}

TEST_F(Topology, SpreadTakesTheEmptiestNodesAndDifferentRacks) {
  add_racks(2);
  RunSpec spread = gpus(1);
  spread.spread = true;
  EXPECT_THAT(nodes(submit("main", on_nodes(2, spread))), ElementsAre("n1", "n3"));
  std::set<std::string> others{node(submit("main", spread)), node(submit("main", spread))};
  EXPECT_THAT(others, ElementsAre("n2", "n4"));
}

// The search looks at few nodes, so this is what it could get wrong.
TEST(Search, AJobThatFitsSomewhereIsPlaced) {
  simulation::Random random(1);
  Site site;
  for (int node = 0; node < 80; ++node) {
    site.add_node(fmt::format("n{}", node),
                  machine(random.one_of({8, 32}), gigabytes(random.one_of({32, 128})), random.one_of({0, 2, 8})));
  }
  int dropped = 0;
  for (int job = 0; job < 1200; ++job) {
    RunSpec spec = random.one_of({RunSpec(), gpus(1), gpus(2), gpus(8), share(random.between(10, 990)),
                                  share_with(kMegabyte * random.between(1, 80'000))});
    spec.resources.cpu = CpuRequest{.count = {Millicores{random.between(0, 6000)}, {}}};
    spec.resources.memory = Range<Bytes>{kMegabyte * random.between(1, 20'000), {}};
    const RunId run = site.submit("main", spec);
    if (site.runs(run)) continue;
    const scheduler::Demand& demand = *site.known.at(run).request.demand;
    for (const auto& [name, id] : site.scheduler.node_index().by_name()) {
      const scheduler::Node& node = site.scheduler.node_index().node(id);
      const auto suited = scheduler::suited_gpus(demand, demand.parts.front(), *node.kind);
      ASSERT_FALSE(suited && scheduler::fit({demand, demand.parts.front()}, node, node.free, *suited))
          << job << " fits " << name;
    }
    site.end(run);
    ++dropped;
  }
  EXPECT_GT(dropped, 300);
}

}  // namespace
}  // namespace inspan::testing
