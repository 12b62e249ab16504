// What a job is granted, which runs are refused, and which wait for what.
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using ::testing::Contains;

using Grants = Cluster;
using Refusals = Cluster;
using Waiting = Cluster;

RunSpec memory(std::optional<Bytes> least, std::optional<Bytes> most, RunSpec spec = {}) {
  spec.resources.memory = {least, most};
  return spec;
}

RunSpec asking(GpuRequest gpu) {
  return {.resources = {.gpu = std::move(gpu)}};
}

std::vector<int> indices(const Attempt& attempt) {
  std::vector<int> all;
  all.reserve(attempt.grant.devices.size());
  for (const DeviceGrant& device : attempt.grant.devices) all.push_back(device.index);
  return all;
}

Grant without_ports(Grant grant) {
  grant.ports.clear();
  grant.master_port.reset();
  return grant;
}

Hardware two_t4s_and_two_a100s() {
  return with_gpus(with_gpus(machine(40, gigabytes(400)), 2, "T4", gigabytes(15)), 2, "A100", gigabytes(80));
}

TEST_F(Grants, FourToEightAndTwoToFourGpusShareAnEightGpuNode) {
  join("a");
  const RunId large = submit(gpus(4, 8));
  const RunId small = submit(gpus(2, 4));
  EXPECT_THAT(indices(job(large)), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(indices(job(small)), ElementsAre(4, 5));
  EXPECT_THAT(job(large).grant.reasons, Contains("gpu: asked for 4..8; granted 4, the lower bound"));
  EXPECT_EQ(free_gpus("a"), 2);
}

TEST_F(Grants, AJobWithoutAGpuAndAJobForAllOfThemStartInEitherOrder) {
  join("a");
  const RunId plain = submit({});
  const RunId all = submit(gpus(8));
  const RunId later_plain = submit({});
  EXPECT_THAT(indices(job(plain)), IsEmpty());
  EXPECT_EQ(job(all).grant.gpus(), kWholeGpu * 8);
  EXPECT_EQ(status(later_plain), Status::provisioning);
}

TEST_F(Grants, TheLowerBoundIsReservedAndTheUpperIsTheLimit) {
  join("a");
  const Grant exact = without_ports(job(submit(memory(gigabytes(8), gigabytes(8), cores(2)))).grant);
  EXPECT_EQ(exact, (Grant{kCore * 2, kCore * 2, gigabytes(8), gigabytes(8)}));

  RunSpec bursting = memory(gigabytes(8), std::nullopt);
  bursting.resources.cpu = CpuRequest{.count = {Millicores{250}, kCore * 4}};
  EXPECT_EQ(without_ports(job(submit(bursting)).grant),
            (Grant{Millicores{250}, kCore * 4, gigabytes(8), std::nullopt}));
}

TEST_F(Grants, AJobWithoutAGpuReservesOneCoreAnd512MBAndMayBurst) {
  join("a");
  EXPECT_EQ(without_ports(job(submit({})).grant),
            (Grant{.cpus = kCore,
                   .memory = kMegabyte * 512,
                   .reasons = {"cpu: no amount given; reserved 1, the default for a job without a GPU",
                               "memory: no amount given; reserved 512MB, the default for a job without a GPU"}}));
}

TEST_F(Grants, TheDefaultExceedsNeitherTheUpperBoundNorASmallNode) {
  join("a", machine(4, kMegabyte * 400));
  const RunId bounded = submit(memory(std::nullopt, kMegabyte * 100));
  EXPECT_EQ(job(bounded).grant.memory, kMegabyte * 100);
  exit_with(bounded, 0);
  EXPECT_EQ(job(submit({})).grant.memory, kMegabyte * 400);
}

TEST_F(Grants, AGpuJobReservesItsProportionLessThePoolAndMayBurst) {
  join("a");
  const Grant grant = job(submit(gpus(2))).grant;
  EXPECT_EQ(grant.cpus, kCore * 9);
  EXPECT_EQ(grant.memory, gigabytes(90));
  EXPECT_EQ(grant.cpu_limit, std::nullopt);
  EXPECT_EQ(grant.memory_limit, std::nullopt);
  EXPECT_THAT(grant.reasons, Contains("memory: no amount given; reserved 90GB, the part for 2 of 8 GPUs, after 40GB "
                                      "kept for jobs without one"));
}

TEST_F(Grants, TheProportionShrinksBeforeItMakesAJobWait) {
  join("a");
  submit(memory(gigabytes(390), gigabytes(390), cores(38)));
  const Grant grant = job(submit(gpus(4))).grant;
  EXPECT_EQ(grant.cpus, kCore * 2);
  EXPECT_EQ(grant.memory, gigabytes(10));
  EXPECT_THAT(grant.reasons, Contains("cpu: no amount given; reserved 2, all that was left of 18, the part for 4 of 8 "
                                      "GPUs, after 4 kept for jobs without one"));
  EXPECT_EQ(why(submit(gpus(1))), "needs 64MB of memory; a has 0MB free");
}

TEST_F(Grants, AGangTakesAsManyGpusAsItsRangeAllowsAndTheSameOnEveryNode) {
  join("a");
  join("b");
  const RunId capped = submit(on_nodes(2, gpus(1, 2)));
  EXPECT_THAT(job(capped).grant.reasons, Contains("gpu: asked for 1..2; granted 2, the upper bound"));
  submit(gpus(1));
  const RunId rest = submit(on_nodes(2, gpus(1, std::nullopt)));
  EXPECT_NE(job(rest, 0).node, job(rest, 1).node);
  EXPECT_EQ(job(rest, 0).grant.gpus(), kWholeGpu * 5);
  EXPECT_EQ(job(rest, 1).grant.gpus(), kWholeGpu * 5);
  EXPECT_THAT(job(rest).grant.reasons, Contains("gpu: asked for 1..; granted 5, the most that every node has free"));
}

TEST_F(Grants, ACardMatchesTheSizeItIsSoldAsAndIsBookedAtItsRealSize) {
  join("a", with_gpus(machine(8, gigabytes(64)), 1, "L4", kMegabyte * 23034));
  const RunId id = submit(asking({.names = {"l4"}, .memory = Range<Bytes>{gigabytes(24), gigabytes(24)}}));
  EXPECT_EQ(job(id).grant.devices.at(0).memory, kMegabyte * 23034);
}

TEST_F(Grants, OnAMixedNodeAJobGetsTheSmallestKindThatWillDo) {
  join("a", two_t4s_and_two_a100s());
  EXPECT_THAT(indices(job(submit(gpus(1)))), ElementsAre(0));
  EXPECT_THAT(indices(job(submit(gpus(2)))), ElementsAre(2, 3));
}

TEST_F(Grants, TotalMemoryRaisesTheCountAndMixesKindsIfItMust) {
  join("a", two_t4s_and_two_a100s());
  const RunId id = submit(asking({.count = {1, 3}, .total_memory = Range<Bytes>{gigabytes(170), std::nullopt}}));
  EXPECT_THAT(indices(job(id)), ElementsAre(0, 2, 3));
  EXPECT_THAT(job(id).grant.reasons, Contains("gpu: asked for 1..3; granted 3, to reach total_memory"));
}

TEST_F(Grants, BlocksKeepTheTotalMemory) {
  Hardware hardware = two_t4s_and_two_a100s();
  hardware.blocks = 2;
  join("a", hardware);
  const RunId id = submit(asking({.count = {1, 2}, .total_memory = Range<Bytes>{gigabytes(90), std::nullopt}}));
  EXPECT_THAT(indices(job(id)), ElementsAre(2, 3));
}

TEST_F(Grants, SmallJobsPackSoThatAWholeNodeStaysFree) {
  join("a");
  join("b");
  for (int i = 0; i < 4; ++i) submit(gpus(1));
  EXPECT_EQ(status(submit(gpus(8))), Status::provisioning);
}

TEST_F(Refusals, ARunThatNoNodeCouldHoldIsRefusedWithTheNumbers) {
  const std::string never = "this run could never start: ";
  EXPECT_EQ(refusal({}), never + "the cluster has no nodes");
  join("big");
  join("small", machine(4, gigabytes(16)));
  EXPECT_EQ(refusal(gpus(9)), never + "needs 9 GPUs; big has 8");
  EXPECT_EQ(refusal(cores(64)), never + "needs 64 cores; big has 40");
  EXPECT_EQ(refusal(memory(gigabytes(500), std::nullopt)), never + "needs 500GB of memory; big has 400GB");
  EXPECT_EQ(refusal(asking({.names = {"H100"}})), never + "needs gpu=H100:1..; the cluster has A100:80GB:8");
  EXPECT_EQ(refusal(asking({.total_memory = Range<Bytes>{gigabytes(700), std::nullopt}})),
            never + "needs 700GB.. of GPU memory in all; big has 640GB");
  EXPECT_EQ(refusal({.resources = {.cpu = CpuRequest{.arch = CpuArch::arm}}}),
            never + "needs an arm CPU; no node has one");
  EXPECT_EQ(refusal(on_nodes(2, gpus(1))), never + "needs 2 nodes; the cluster has 1 that can hold one of its jobs");
  EXPECT_EQ(try_submit(gpus(9)).error().kind, ErrorKind::unfit);
  EXPECT_THAT(stored_runs, IsEmpty());
}

TEST_F(Refusals, UnfinishedRunsHaveALimit) {
  state.settings.max_live_runs = 1;
  join("a");
  const RunId first = submit({});
  EXPECT_EQ(refusal({}), "the server is at its limit of 1 unfinished runs");
  exit_with(first, 0);
  EXPECT_EQ(refusal({}), "accepted");
}

TEST_F(Waiting, TheReasonSaysWhatIsNeededAndWhatIsFree) {
  join("a");
  join("b", machine(4, gigabytes(16), 1));
  submit(gpus(6));
  EXPECT_EQ(why(submit(gpus(4))), "needs 4 GPUs; a has 2 free");
  EXPECT_EQ(why(submit(cores(20))), "needs 20 cores; a has 13 free");
  EXPECT_EQ(why(submit(memory(gigabytes(200), std::nullopt))), "needs 200GB of memory; a has 130GB free");
  cut("a");
  EXPECT_EQ(why(submit(gpus(2))), "waiting for a to take work");
}

TEST_F(Waiting, ARunStartsInTheStepThatMakesRoomForIt) {
  join("a");
  const RunId first = submit(gpus(8));
  const RunId second = submit(gpus(8));
  EXPECT_THAT(orders("a"), ElementsAre("run 1-0-1"));
  EXPECT_EQ(status(second), Status::pending);
  exit_with(first, 0);
  EXPECT_THAT(orders("a"), ElementsAre("forget 1-0-1", "run 2-0-1"));
}

TEST_F(Waiting, ARunStartsWhenANodeJoins) {
  join("a");
  submit(gpus(8));
  const RunId waiting = submit(gpus(8));
  join("b");
  EXPECT_EQ(job(waiting).node, "b");
}

TEST_F(Waiting, HigherPriorityGoesFirstAndThenTheOlder) {
  join("a");
  const auto with_priority = [&](int priority, RunSpec spec) {
    spec.priority = priority;
    return submit(std::move(spec));
  };
  RunId current = submit(gpus(8));
  const RunId low = with_priority(0, gpus(8));
  const RunId older = with_priority(5, gpus(7));
  const RunId newer = with_priority(5, gpus(8));
  const RunId high = with_priority(9, gpus(8));
  for (const RunId next : {high, older, newer, low}) {
    exit_with(current, 0);
    ASSERT_EQ(status(next), Status::provisioning) << next;
    current = next;
  }
}

}  // namespace
}  // namespace inspan::testing
