// Who gives up room on a node's disk.
#include "core/policy/disk_policy.h"

#include "unit/core/cluster.h"

namespace inspan::testing {
namespace {

using policy::DiskHolding;
using policy::DiskLevel;
using Kind = DiskHolding::Kind;

NodeDisk disk_with(Bytes free, std::int64_t free_inodes = 1'000'000) {
  return {.total_bytes = gigabytes(1000), .free_bytes = free, .total_inodes = 2'000'000, .free_inodes = free_inodes};
}

DiskHolding held(Kind kind, const std::string& user, int size, Duration age = 2h) {
  return {kind, user, {gigabytes(size), 1}, {gigabytes(size), 1}, age};
}

const NodeDisk kLow = disk_with(gigabytes(1));
const NodeDisk kFull = disk_with(kMegabyte);

TEST(DiskPolicy, AFullDiskNeedsMoreRoomToReturnThanItHadWhenItLeft) {
  EXPECT_EQ(policy::level_of(disk_with(gigabytes(4))), DiskLevel::ample);
  EXPECT_EQ(policy::level_of(disk_with(kMegabyte * 300)), DiskLevel::low);
  EXPECT_EQ(policy::level_of(disk_with(kMegabyte * 300), true), DiskLevel::full);
  EXPECT_EQ(policy::level_of(disk_with(gigabytes(500), 10)), DiskLevel::full);
  EXPECT_EQ(policy::level_of({}), DiskLevel::ample);
}

TEST(DiskPolicy, TheCacheGoesFirstAndThenTheLargestUsersFoldersWithEnvironmentsLast) {
  const std::vector holdings{held(Kind::folder, "ann", 5), held(Kind::environment, "bob", 9),
                             held(Kind::folder, "bob", 1), held(Kind::cache, "", 1)};
  EXPECT_THAT(policy::to_reclaim(kLow, holdings), ElementsAre(3, 2, 1));
  EXPECT_THAT(policy::to_reclaim(disk_with(gigabytes(5)), holdings), IsEmpty());
}

TEST(DiskPolicy, NobodyElsePaysForALiveJobWhichIsKilledOnlyOnAFullDisk) {
  const std::vector holdings{held(Kind::folder, "ann", 50), held(Kind::job, "ann", 10), held(Kind::job, "bob", 900)};
  EXPECT_THAT(policy::to_reclaim(kLow, holdings), IsEmpty());
  EXPECT_THAT(policy::to_reclaim(kFull, holdings), ElementsAre(2));
}

TEST(DiskPolicy, OutputIsCutBeforeItsJobIsKilled) {
  EXPECT_THAT(policy::to_reclaim(kFull, {held(Kind::job, "bob", 20), held(Kind::log, "bob", 10)}), ElementsAre(1));
}

TEST(DiskPolicy, NothingIsGivenUpInVainForADiskThatSomethingElseHasFilled) {
  DiskHolding resting = held(Kind::job, "bob", 100);
  resting.recent = {};
  const DiskHolding small{Kind::folder, "ann", {kMegabyte, 1}};
  EXPECT_THAT(policy::to_reclaim(kFull, {resting, small}), IsEmpty());
}

TEST(DiskPolicy, AJobIsNotKilledForRoomThatSomethingElseHasTaken) {
  const std::vector holdings{held(Kind::job, "bob", 10)};
  EXPECT_THAT(policy::to_reclaim(kFull, holdings, {gigabytes(100)}), IsEmpty());
  EXPECT_THAT(policy::to_reclaim(kFull, holdings, {gigabytes(15)}), ElementsAre(0));
}

TEST(DiskPolicy, ALargerUserWhoHasOnlySavedACheckpointMeanwhileIsNotKilled) {
  DiskHolding trainer = held(Kind::job, "bob", 500);
  trainer.recent = {kMegabyte * 1200};
  const std::vector holdings{trainer, held(Kind::job, "ann", 2), held(Kind::job, "ann", 2)};
  EXPECT_THAT(policy::to_reclaim(kFull, holdings, {gigabytes(5)}), ElementsAre(1, 2));
}

TEST(DiskPolicy, ADropBeginsWhenTheDiskLastHadRoom) {
  policy::FreeSpaceHistory history;
  const Time began(1000h);
  int second = 0;
  for (const int free : {300, 100, 100, 6, 3, 1}) history.add(began + 1s * second++, disk_with(gigabytes(free)));
  EXPECT_EQ(history.latest_drop(kLow).since, began + 3s);
  EXPECT_EQ(history.latest_drop(kLow).lost.bytes, gigabytes(5));
  history.add(began + 1h, kLow);
  EXPECT_EQ(history.latest_drop(kLow).lost.bytes, Bytes());
}

TEST(DiskPolicy, WaitingOutputsGoOnlyWhileTheirUserHasTheMost) {
  const auto outputs = [](Kind kind) { return DiskHolding{kind, "ann", {gigabytes(20), 1}}; };
  const DiskHolding resting{Kind::job, "bob", {gigabytes(100), 1}};
  EXPECT_THAT(policy::to_reclaim(kLow, {outputs(Kind::refused_outputs)}), ElementsAre(0));
  EXPECT_THAT(policy::to_reclaim(kLow, {outputs(Kind::outputs)}), IsEmpty());
  EXPECT_THAT(policy::to_reclaim(kFull, {outputs(Kind::outputs)}), ElementsAre(0));
  EXPECT_THAT(policy::to_reclaim(kFull, {outputs(Kind::refused_outputs), resting}), IsEmpty());
}

TEST(DiskPolicy, InodesAreWonBackFromTheUserWithTheMostFiles) {
  const DiskHolding many{Kind::folder, "bob", {kMegabyte, 1'500'000}};
  EXPECT_THAT(policy::to_reclaim(disk_with(gigabytes(500), 10), {held(Kind::folder, "ann", 400), many}),
              ElementsAre(1));
}

TEST(DiskPolicy, FinishedFoldersKeepToHalfOfTheDiskAndTheLargestUsersOldestGoFirst) {
  const NodeDisk disk = disk_with(gigabytes(300));
  std::vector holdings{held(Kind::folder, "ann", 150, 100h), held(Kind::folder, "bob", 200, 3h),
                       held(Kind::folder, "bob", 200, 5h)};
  EXPECT_TRUE(policy::may_be_over_cap(disk, holdings.size()));
  EXPECT_THAT(policy::over_cap(disk, holdings), ElementsAre(2));
  holdings[1].age = holdings[2].age = 10min;
  EXPECT_THAT(policy::over_cap(disk, holdings), IsEmpty());
  EXPECT_FALSE(policy::may_be_over_cap(disk_with(gigabytes(900), 1'900'000), holdings.size()));
}

TEST(DiskPolicy, TheNumberOfFoldersIsBoundedToo) {
  const std::vector holdings(100'100, DiskHolding{.kind = Kind::folder, .user = "ann", .age = 2h});
  EXPECT_NEAR(policy::over_cap(disk_with(gigabytes(1000)), holdings).size(), 100, 1);
}

}  // namespace
}  // namespace inspan::testing
